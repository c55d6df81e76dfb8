package peers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Kafka is Apache Kafka's broker, with a logger for it.
var Kafka = Maven("org.apache.kafka:kafka_2.13", "4.4.0", "org.slf4j:slf4j-simple:1.7.36")

// Maven is an artifact with all that it needs, and any others given as GROUP:ARTIFACT:VERSION. BinDir holds their jars.
func Maven(name, version string, others ...string) Peer {
	return Peer{source: "maven", name: strings.ReplaceAll(name, ":", "/"), version: version, bin: "jars", install: func(dir string) error {
		var needs strings.Builder
		for _, artifact := range append(others, name+":"+version) {
			parts := strings.Split(artifact, ":")
			fmt.Fprintf(&needs, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", parts[0], parts[1], parts[2])
		}
		pom := "<project><modelVersion>4.0.0</modelVersion><groupId>peers</groupId><artifactId>peer</artifactId><version>1</version>" +
			"<dependencies>" + needs.String() + "</dependencies></project>"
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o644); err != nil {
			return err
		}
		cmd := exec.Command("mvn", "--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
			"-DincludeScope=runtime", "-DoutputDirectory=jars")
		cmd.Dir = dir
		return run(cmd)
	}}
}
