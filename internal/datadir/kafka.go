package datadir

import (
	"fmt"
	"os"
	"path/filepath"
)

// kafkaNames are entries that Apache Kafka makes in its directories and Penstock never does.
var kafkaNames = []string{"meta.properties", "__cluster_metadata-0", "recovery-point-offset-checkpoint"}

// CheckApartFromKafka returns what Open would say if the directory is Apache Kafka's, or lies in one that is. It changes nothing.
func CheckApartFromKafka(path string) error {
	absolute, err := filepath.Abs(path)
	if err == nil {
		err = apartFromKafka(absolute)
	}
	if err != nil {
		return fmt.Errorf("data directory %s %w", absolute, err)
	}
	return nil
}

func apartFromKafka(path string) error {
	if name, found := firstIn(path, kafkaNames...); found {
		return fmt.Errorf("holds Apache Kafka's data (%s), which Penstock cannot take over; choose another directory", name)
	}
	if _, isOurs := firstIn(path, identityName); isOurs {
		return nil
	}
	// Kafka does not start with a stranger among its partitions, so there would be no way back.
	// Other programs have a meta.properties too, so that name is not enough here.
	path = followLinks(path)
	for above := filepath.Dir(path); above != path; path, above = above, filepath.Dir(above) {
		if _, found := firstIn(above, kafkaNames[1:]...); found {
			return fmt.Errorf("is inside %s, which holds Apache Kafka's data; choose a directory beside it", above)
		}
	}
	return nil
}

// followLinks returns where an absolute path leads, as far as it exists.
func followLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if above := filepath.Dir(path); above != path {
		return filepath.Join(followLinks(above), filepath.Base(path))
	}
	return path
}

func firstIn(dir string, names ...string) (name string, found bool) {
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return name, true
		}
	}
	return "", false
}
