<!-- Only names the jars that Sender.java needs. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.drainwell</groupId>
  <artifactId>clients</artifactId>
  <version>0</version>
  <dependencies>
    <dependency><groupId>io.grpc</groupId><artifactId>grpc-netty-shaded</artifactId><version>1.85.1</version></dependency>
    <dependency><groupId>io.grpc</groupId><artifactId>grpc-stub</artifactId><version>1.85.1</version></dependency>
  </dependencies>
</project>
