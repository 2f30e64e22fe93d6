package startup

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestPropertiesAreReadAsJavaReadsThem(t *testing.T) {
	for text, want := range map[string][]string{
		"a=1\nb:2\nc 3\n d \t= \f4 \ne":        {"1 a=1", "2 b=2", "3 c=3", "4 d=4 ", "5 e="},
		"a=1\r\n\r\nb=2\rc=3":                  {"1 a=1", "3 b=2", "4 c=3"},
		"# a=1\n  ! b=2\nc=#3":                 {"3 c=#3"},
		"# ends in \\\na=1":                    {"2 a=1"},
		"a=1,\\\r\n   2,\\\r\n\t#3\r\nb=4":     {"1 a=1,2,#3", "4 b=4"},
		"\\\n#a\nb=1":                          {"3 b=1"},
		"a\\\n  b=1":                           {"1 ab=1"},
		"a=1\\\n\nb=2":                         {"1 a=1", "3 b=2"},
		"a=1\\\\\nb=2\\":                       {`1 a=1\`, "2 b=2"},
		`a\=b\ c=x\://y\:1\t\u00e9\q`:          {"1 a=b c=x://y:1\téq"},
		`a=\ud83d\ude00 😀`:                     {"1 a=😀 😀"},
		"a==1\nb : :2\nc=\n=d":                 {"1 a==1", "2 b=:2", "3 c=", "4 =d"},
		"a=1\n\ufeffb=2\n\ufeff# joined files": {"1 a=1", "2 b=2"},
	} {
		var got []string
		for _, p := range parseProperties(text) {
			got = append(got, fmt.Sprintf("%d %s=%s", p.line, p.key, p.value))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestAFileMayComeInAnyOfTheUsualEncodings(t *testing.T) {
	const text = "broker.rack=Zürich\r\n"
	wide := func(order binary.ByteOrder) []byte {
		var out bytes.Buffer
		_ = binary.Write(&out, order, utf16.Encode([]rune("\ufeff"+text)))
		return out.Bytes()
	}
	for name, content := range map[string][]byte{
		"UTF-8": []byte(text), "UTF-8 with a mark": []byte("\ufeff" + text),
		"UTF-16LE": wide(binary.LittleEndian), "UTF-16BE": wide(binary.BigEndian),
		"Latin-1 in a comment": []byte("# Z\xfcrich\nbroker.rack=Z\\u00fcrich"),
	} {
		if p := mustLoad(t, string(content), ""); p.Settings.Rack != "Zürich" {
			t.Errorf("%s: the rack is %q", name, p.Settings.Rack)
		}
	}
	wantFault(t, load(t, string(wide(binary.LittleEndian)[2:]), ""), "save it as UTF-8")
	wantFault(t, load(t, "broker.rack=Z\xfcrich", ""), ":1: the value of broker.rack is not UTF-8")
}

func TestAFileThatCannotBeReadIsNamed(t *testing.T) {
	dir := t.TempDir()
	large := filepath.Join(dir, "large")
	if err := os.WriteFile(large, bytes.Repeat([]byte("#\n"), maxFileBytes), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{dir: "is a directory", dir + "/none": "no such file", large: "larger than 1 MiB"} {
		wantFault(t, load(t, "", "--config "+path), path+": ", want)
	}
}

func FuzzFile(f *testing.F) {
	for _, name := range []string{"kraft-single", "kraft-three", "kraft-secured", "zookeeper"} {
		f.Add(sample(f, name))
	}
	f.Add("a\\\n\\u12=\\")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, providerPackage) {
			t.Skip("it could name any file of this machine")
		}
		p := load(t, text+"\n\nssl.key.password=hunter2\ndelegation.token.secret.key=hunter2\n", "")
		if p.Err() == nil {
			t.Fatal("a security setting did not stop the start")
		}
		if said := fmt.Sprint(p.Faults, p.Notices); strings.Contains(said, "hunter2") && !strings.Contains(text, "hunter2") {
			t.Fatalf("a password was repeated: %s", said)
		}
	})
}
