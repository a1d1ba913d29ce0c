package config

import (
	"path"
	"strings"
	"testing"
)

func TestRemoteSchemesInAnyCase(t *testing.T) {
	for text, want := range map[string]RemoteLocation{
		"S3://logs/Tiered":  {Bucket: "logs", Prefix: "Tiered/"},
		"File:///mnt/A@b/c": {Dir: "/mnt/A@b/c"},
	} {
		if got, err := ParseRemoteURL(text); got != want || err != nil {
			t.Errorf("%s gives %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func FuzzRemoteURL(f *testing.F) {
	for _, text := range []string{"s3://logs", "s3://logs/a/b=1/", "s3://logs/../x", "s3://key:se/cret@logs", "file:///mnt/../a b", "https://s3.example:8333/"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if u, err := ParseS3Endpoint(text); err == nil && (u.User != nil || u.RawQuery != "" || strings.Trim(u.Path, "/") != "") {
			t.Errorf("the endpoint %q has more than a host", text)
		}
		at, err := ParseRemoteURL(text)
		if err != nil {
			return
		}
		again, within := "file://"+at.Dir, at.Dir
		if at.Dir == "" {
			again, within = "s3://"+at.Bucket+"/"+at.Prefix, strings.TrimSuffix("/"+at.Bucket+"/"+at.Prefix, "/")
		}
		if path.Clean(within) != within {
			t.Errorf("%q gives %+v, which is not a plain path", text, at)
		}
		if got, err := ParseRemoteURL(again); got != at || err != nil {
			t.Errorf("%q gives %+v, but %q gives %+v, %v", text, at, again, got, err)
		}
	})
}
