<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="DemoTest" tests="4" skipped="1" failures="1" errors="0" timestamp="2027-01-02T08:34:40.582Z" time="0.058">
  <properties/>
  <testcase name="passes" classname="DemoTest" time="0.009"/>
  <testcase name="answers" classname="DemoTest" time="0.021">
    <failure message="java.lang.AssertionError: &lt;?xml version=&quot;1.0&quot;?&gt;&lt;feed/&gt; expected:&lt;42&gt; but was:&lt;41&gt;" type="java.lang.AssertionError">java.lang.AssertionError: &lt;?xml version=&quot;1.0&quot;?&gt;&lt;feed/&gt; expected:&lt;42&gt; but was:&lt;41&gt;
	at DemoTest.answers(DemoTest.java:3)
</failure>
  </testcase>
  <testcase name="later" classname="DemoTest" time="0.0">
    <skipped/>
  </testcase>
  <testcase name="retried" classname="DemoTest" time="0.0"/>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
