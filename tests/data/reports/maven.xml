<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="DemoTest" time="0.189" tests="6" errors="0" skipped="1" failures="3">
  <properties/>
  <testcase name="passes" classname="DemoTest" time="0.004"/>
  <testcase name="answers" classname="DemoTest" time="0.012">
    <failure message="&lt;?xml version=&quot;1.0&quot;?&gt;&lt;feed/&gt; expected:&lt;42&gt; but was:&lt;41&gt;" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: <?xml version="1.0"?><feed/> expected:<42> but was:<41>
	at DemoTest.answers(DemoTest.java:3)
]]></failure>
    <rerunFailure message="&lt;?xml version=&quot;1.0&quot;?&gt;&lt;feed/&gt; expected:&lt;42&gt; but was:&lt;41&gt;" type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError: <?xml version="1.0"?><feed/> expected:<42> but was:<41>
	at DemoTest.answers(DemoTest.java:3)
]]></stackTrace>
    </rerunFailure>
  </testcase>
  <testcase name="later" classname="DemoTest" time="0">
    <skipped/>
  </testcase>
  <testcase name="retried" classname="DemoTest" time="0.001">
    <flakyFailure type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError
	at DemoTest.retried(DemoTest.java:6)
</stackTrace>
    </flakyFailure>
  </testcase>
</testsuite>