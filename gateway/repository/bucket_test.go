package repository

import (
	"context"
	"net/url"
	"os"
	"testing"

	"gocloud.dev/blob"
	"gocloud.dev/blob/memblob"
)

func TestBucketAddresses(t *testing.T) {
	t.Setenv("AWS_REGION", "r")
	for address, want := range map[string]string{
		"s3://b":                       "s3://b",
		"s3://b/a/models/":             "s3://b?prefix=a/models/",
		"s3://localhost:9000/b/m":      "s3://b?endpoint=http://localhost:9000&prefix=m/&region=r&use_path_style=true",
		"s3://https://localhost:443/b": "s3://b?endpoint=https://localhost:443&region=r&use_path_style=true",
		"gs://b/m":                     "gs://b?prefix=m/",
		"as://account/container/m":     "azblob://container?prefix=m/&storage_account=account",
		"as://account":                 "",
	} {
		got, err := bucketURL(address)
		if got, _ = url.QueryUnescape(got); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", address, got, err, want)
		}
	}
}

// opener hands out the one bucket of the test that is running.
type opener struct{ bucket *blob.Bucket }

func (o *opener) OpenBucketURL(context.Context, *url.URL) (*blob.Bucket, error) { return o.bucket, nil }

var testOpener opener

func init() { blob.DefaultURLMux().RegisterBucket("test", &testOpener) }

func TestModelsComeFromABucket(t *testing.T) {
	testOpener.bucket = memblob.OpenBucket(nil)
	put := func(key, text string) {
		if err := testOpener.bucket.WriteAll(t.Context(), key, []byte(text), nil); err != nil {
			t.Fatal(err)
		}
	}
	for key, text := range map[string]string{
		"m/config.pbtxt": plain, "m/1/": "", "m/1/text": "one", "m/../../escaped": "", "m//escaped": "", "more/notes.txt": "", "e/config.pbtxt": chain("m"),
	} {
		put(key, text)
	}
	r := start(t, Options{Roots: []string{"test://bucket"}, Mode: Explicit, Preload: []string{"*"}}, nil)
	r.must(r.failed)
	r.answers("e", "one")
	r.must(r.Load(t.Context(), "m", "", nil))
	put("m/2/text", "two")
	r.must(r.Load(t.Context(), "m", "", nil))
	if r.answers("e", "two"); r.loads.Load() != 2 {
		t.Errorf("%d loads, want 2", r.loads.Load())
	}
}

func TestAPlaceholderKeepsItsFolderInABucket(t *testing.T) {
	b := &bucket{Bucket: memblob.OpenBucket(nil)}
	if err := b.WriteAll(t.Context(), "m/3/.keep", nil, nil); err != nil {
		t.Fatal(err)
	}
	dir, err := b.fetch(t.Context(), "m", func() (string, error) { return t.TempDir(), nil })
	if files, readErr := os.ReadDir(dir + "/3"); err != nil || readErr != nil || len(files) > 0 {
		t.Errorf("got %v, %v and %v; want an empty folder", files, err, readErr)
	}
}
