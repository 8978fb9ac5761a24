<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="3" skipped="0" failures="1" errors="0" uuid="830a7951-92dd-410a-bbcd-4ed1bdbf300c" timestamp="2027-01-02T08:34:50.000+00:00" time="0.101">
    <testsuite name="demo" tests="3" skipped="0" errors="0" failures="1">
        <testcase name="passes" classname="demo" timestamp="2027-01-02T08:34:50.000+00:00" time="0.053"/>
        <testcase name="answers" classname="demo" timestamp="2027-01-02T08:34:50.001+00:00" time="0.041">
            <failure message="thread &apos;answers&apos; (5066) panicked at src/lib.rs:2:24" type="test failure with exit code 101">thread &apos;answers&apos; (5066) panicked at src/lib.rs:2:24:
assertion `left == right` failed
  left: 41
 right: 42
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace</failure>
            <rerunFailure timestamp="2027-01-02T08:34:50.044+00:00" time="0.044" message="thread &apos;answers&apos; (5075) panicked at src/lib.rs:2:24" type="test failure with exit code 101">thread &apos;answers&apos; (5075) panicked at src/lib.rs:2:24:
assertion `left == right` failed
  left: 41
 right: 42
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test answers ... FAILED

failures:

failures:
    answers

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.01s

</system-out>
                <system-err>
thread &apos;answers&apos; (5075) panicked at src/lib.rs:2:24:
assertion `left == right` failed
  left: 41
 right: 42
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </rerunFailure>
            <system-out>
running 1 test
test answers ... FAILED

failures:

failures:
    answers

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.01s

</system-out>
            <system-err>
thread &apos;answers&apos; (5066) panicked at src/lib.rs:2:24:
assertion `left == right` failed
  left: 41
 right: 42
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
        </testcase>
        <testcase name="retried" classname="demo" timestamp="2027-01-02T08:34:50.081+00:00" time="0.021">
            <flakyFailure timestamp="2027-01-02T08:34:50.053+00:00" time="0.026" message="thread &apos;retried&apos; (5074) panicked at src/lib.rs:5:24" type="test failure with exit code 101">thread &apos;retried&apos; (5074) panicked at src/lib.rs:5:24:
assertion `left == right` failed
  left: &quot;1&quot;
 right: &quot;2&quot;
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test retried ... FAILED

failures:

failures:
    retried

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.00s

</system-out>
                <system-err>
thread &apos;retried&apos; (5074) panicked at src/lib.rs:5:24:
assertion `left == right` failed
  left: &quot;1&quot;
 right: &quot;2&quot;
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </flakyFailure>
        </testcase>
    </testsuite>
</testsuites>
