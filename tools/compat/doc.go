// Package compat holds what released versions wrote and said, and tests that this version still reads and says the same.
//
// Each directory of testdata is one fixture:
//
//	killed.zip, stopped.zip   one data directory, after kill -9 and after a clean stop
//	contents.txt              all that the broker which wrote it told clients of it
//	native.txt                an exchange in the native protocol with a broker on stopped.zip
//
// A fixture is never changed or removed. When a release stores or says something new, extend fill, describe or
// converse, and add one:
//
//	go test ./tools/compat -run TestGenerate -new-fixture NAME
package compat
