"""Apache Kafka, as one broker beside this process. Nothing here is drained, so it need not be a pod."""

import os
import socket
import subprocess
import tempfile
from pathlib import Path

from cluster import HOST, Failure, free_port, wait

JARS = Path(os.environ["KAFKA_JARS"])
# The quick compiler alone leaves more of a small machine to the application.
JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-classpath", f"{JARS}/*"]
JAVA.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=error")


def fetch() -> None:
    pom = Path(__file__).with_name("pom.xml")
    subprocess.run(["mvn", "--quiet", "--file", pom, "dependency:copy-dependencies", f"-DoutputDirectory={JARS}"], check=True)


class Broker:
    """It makes a topic when a client first names it."""

    def __init__(self, partitions: int) -> None:
        folder = Path(tempfile.mkdtemp(dir=os.environ["DRAINWELL_CLUSTER_DIR"]))
        self.port, controller_port = free_port(), free_port()
        self.address = f"{HOST}:{self.port}"
        settings = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{controller_port}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{HOST}:{controller_port}",
            "log.dirs": folder / "data",
            "num.partitions": partitions,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
        }
        file = folder / "server.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        storage = ["kafka.tools.StorageTool", "format", "--cluster-id", "drainwell-tests-000000", "--config", file]
        subprocess.run([*JAVA, *storage], stdout=subprocess.DEVNULL, check=True, timeout=120)
        self.process = subprocess.Popen([*JAVA, "kafka.Kafka", file])

    def wait_until_listening(self) -> None:
        def is_listening() -> bool:
            if self.process.poll() is not None:
                raise Failure(f"Kafka ended with status {self.process.returncode}")
            with socket.socket() as client:
                return client.connect_ex((HOST, self.port)) == 0

        wait("Kafka to listen", is_listening, limit=120)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
