<!-- Only names the jars that kafka_broker.py and scenarios/kafka.py need. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.drainwell</groupId>
  <artifactId>kafka</artifactId>
  <version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>4.3.2</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>4.3.2</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
