// Writes down each test of `node --test` and jest, in the lines that `core/reports/hooks.py` reads.
// NODE_OPTIONS loads it into every Node of a checked command.
"use strict";

const fs = require("fs");
const Module = require("module");
const { Readable } = require("stream");

// Bound now, since tests may replace them with mocks.
const { openSync, writeSync } = fs;
const { stringify } = JSON;

// From here on the runners that tests start, which may be meant to fail, report nothing.
function openSpool() {
  const directory = process.env.AIP_REPORTS;
  delete process.env.AIP_REPORTS;
  let file, count = 0;
  try {
    file = openSync(`${directory}/${process.pid}-${process.hrtime().join("")}.cases`, "a");
  } catch {
    return () => {};
  }
  const plain = (text) => Buffer.from(String(text || "")).toString();
  return (name, status, message) =>
    writeSync(file, stringify([count++, plain(name), status, plain(message).slice(0, 2000)]) + "\n");
}

function hookJest(core) {
  async function runCLI(...parameters) {
    const directory = process.env.AIP_REPORTS;
    if (!directory) return core.runCLI(...parameters);
    const write = openSpool();
    const answer = await core.runCLI(...parameters);
    const { testResults, numTotalTestSuites } = answer.results;
    for (const file of testResults) {
      if (file.testExecError) write(file.testFilePath, "unloaded", file.failureMessage);
      for (const test of file.testResults) {
        const passed = test.invocations > 1 ? "retried" : "passed";
        write(
          [file.testFilePath, ...test.ancestorTitles, test.title].join("::"),
          { passed, failed: "failed" }[test.status] || "skipped",
          test.status === "failed" && test.failureMessages.join("\n"),
        );
      }
    }
    if (testResults.length >= numTotalTestSuites) write("", "complete");
    process.env.AIP_REPORTS = directory;
    return answer;
  }
  return new Proxy({}, { get: (_, name) => (name === "runCLI" ? runCLI : core[name]) });
}

// The runner's events pass through a stream. Each file's own process is listened to, since it
// alone knows whether the file ran to its end.
function hookTestRunner(isTestFile) {
  const main = process.argv[1];
  const suites = [];
  let write = isTestFile ? openSpool() : null;
  let told = false, blamed = false, pending = 0, quit = false;

  function listen(type, test) {
    if (!write && !process.env.AIP_REPORTS) return;
    write = write || openSpool();
    if (type === "test:enqueue") pending++;
    if (type === "test:start") suites.splice(test.nesting, Infinity, test.name);
    if (type !== "test:pass" && type !== "test:fail") return;
    const { error, type: kind } = test.details || {};
    const isOff = Boolean(test.skip || test.todo || test.expectFailure);
    const status = isOff ? "skipped" : type === "test:pass" ? "passed" : "failed";
    pending--;
    told = true;
    blamed = blamed || status === "failed";
    // A suite counts only where none of its tests can speak for it.
    if ((kind === "suite" && status === "passed") || (error || {}).failureType === "subtestsFailed") return;
    const name = [main || test.file, ...suites.slice(0, test.nesting), test.name].join("::");
    write(name, kind === "suite" && status === "failed" ? "unloaded" : status, error && error.message);
  }

  const { push } = Readable.prototype;
  Readable.prototype.push = function (event) {
    const type = this.readableObjectMode && this.constructor.name === "TestsStream" && event && event.type;
    if (type) listen(type, event.data || {});
    return push.apply(this, arguments);
  };
  const { exit, emit } = process;
  if (isTestFile) {
    process.exit = function () {
      quit = true;
      return exit.apply(this, arguments);
    };
  }
  process.emit = function (name, code) {
    const answer = emit.apply(this, arguments);
    if (name !== "exit" || !write) return answer;
    const failed = Number(process.exitCode || code);
    const isScript = !told && !process.moduleLoadList.includes("NativeModule test");
    if (failed && !blamed) write(main, "unloaded");
    else if (!told && (isScript || !quit)) write(main, isScript ? "passed" : "empty");
    if (isScript) write("", "coarse");
    if (failed || isScript || !quit || (told && pending <= 0)) write("", "complete");
    return answer;
  };
}

if (process.env.AIP_REPORTS && require("worker_threads").isMainThread) {
  const options = process.execArgv.join(" ");
  const onlySpawns = process.execArgv.includes("--test") && !/isolation[= ]none/.test(options);
  if (!onlySpawns) hookTestRunner(Boolean(process.env.NODE_TEST_CONTEXT));
  const load = Module._load;
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    return request === "@jest/core" ? hookJest(loaded) : loaded;
  };
}
