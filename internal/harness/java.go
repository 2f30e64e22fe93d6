package harness

import (
	"context"
	_ "embed" // kafkaPOM
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// KafkaVersion is the Apache Kafka release that tests and benchmarks run.
const KafkaVersion = "4.4.0"

//go:embed kafka-pom.xml
var kafkaPOM string

// KafkaClasspath returns the Java class path of Apache Kafka and its console
// tools. The first call on a machine fetches them with Maven.
func KafkaClasspath(ctx context.Context) (string, error) {
	dir, err := cached("kafka-"+KafkaVersion, kafkaPOM, func(dir string) error {
		pom := filepath.Join(dir, "pom.xml")
		if err := os.WriteFile(pom, []byte(kafkaPOM), 0o600); err != nil {
			return err
		}
		_, _, err := Run(ctx, Command("mvn", "--batch-mode", "--quiet", "--file", pom,
			"-Dkafka.version="+KafkaVersion, "-DincludeScope=runtime", "-DoutputDirectory="+dir,
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"))
		return err
	})
	if err != nil {
		return "", fmt.Errorf("fetch Apache Kafka %s: %w", KafkaVersion, err)
	}
	return filepath.Join(dir, "*"), nil
}

var javaVersionLine = regexp.MustCompile(`(?m)^JAVA_VERSION="(\d+)`)

// Java returns the launcher of the newest JDK in JAVA_HOME or /usr/lib/jvm, or
// else the one on the PATH.
func Java() string {
	homes, _ := filepath.Glob("/usr/lib/jvm/*") // fails only on a bad pattern
	if home := os.Getenv("JAVA_HOME"); home != "" {
		homes = slices.Insert(homes, 0, home)
	}
	java, newest := "java", 0
	for _, home := range homes {
		release, _ := os.ReadFile(filepath.Join(home, "release")) // no file, no match
		match := javaVersionLine.FindSubmatch(release)
		if match == nil {
			continue
		}
		if version, _ := strconv.Atoi(string(match[1])); version > newest {
			java, newest = filepath.Join(home, "bin", "java"), version
		}
	}
	return java
}

// LightJVMFlags trade peak speed for a quick start and little memory, and make
// text independent of the locale.
func LightJVMFlags() []string {
	return []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"}
}

// KafkaTool returns the command line that runs one of Kafka's main classes, as
// its bin/*.sh scripts do, with warnings and errors on standard error.
func KafkaTool(ctx context.Context, mainClass string, args ...string) ([]string, error) {
	return kafkaCommand(ctx, LightJVMFlags(), mainClass, args...)
}

func kafkaCommand(ctx context.Context, jvmFlags []string, mainClass string, args ...string) ([]string, error) {
	classpath, err := KafkaClasspath(ctx)
	if err != nil {
		return nil, err
	}
	return slices.Concat(
		[]string{Java(), "--enable-native-access=ALL-UNNAMED", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"},
		jvmFlags, []string{"-cp", classpath, mainClass}, args,
	), nil
}
