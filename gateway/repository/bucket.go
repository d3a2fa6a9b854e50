package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"
)

// A bucket is a root in an object store. The program chooses the drivers, by importing them.
type bucket struct {
	address string
	*blob.Bucket
}

func openBucket(ctx context.Context, address string) (*bucket, error) {
	target, err := bucketURL(address)
	if err != nil {
		return nil, err
	}
	b, err := blob.OpenBucket(ctx, target)
	return &bucket{address, b}, err
}

// bucketURL turns Triton's way of writing an address into gocloud's.
func bucketURL(address string) (string, error) {
	scheme, rest, _ := strings.Cut(address, "://")
	query := url.Values{}
	switch first, after, _ := strings.Cut(rest, "/"); {
	case scheme == "as":
		query.Set("storage_account", first)
		scheme, rest = "azblob", after
	case scheme == "s3" && strings.Contains(first, ":"): // a private server: [http[s]://]host:port
		transport, server, named := strings.Cut(rest, "://")
		if !named {
			transport, server = "http", rest
		}
		server, rest, _ = strings.Cut(server, "/")
		query.Set("endpoint", transport+"://"+server)
		query.Set("use_path_style", "true")
		query.Set("region", cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1"))
	}
	name, prefix, _ := strings.Cut(rest, "/")
	if name == "" {
		return "", errors.New("expected s3://[HOST:PORT/]BUCKET/PATH, gs://BUCKET/PATH or as://ACCOUNT/CONTAINER/PATH")
	}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		query.Set("prefix", prefix+"/")
	}
	return (&url.URL{Scheme: scheme, Host: name, RawQuery: query.Encode()}).String(), nil
}

func (b *bucket) String() string { return b.address }

func (b *bucket) close() { _ = b.Close() } // it was only read

// list returns the objects under prefix, apart from litter, by the rest of their keys.
func (b *bucket) list(ctx context.Context, prefix string) (map[string]*blob.ListObject, error) {
	objects := map[string]*blob.ListObject{}
	for all := b.List(&blob.ListOptions{Prefix: prefix}); ; {
		object, err := all.Next(ctx)
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		file := strings.TrimPrefix(object.Key, prefix)
		parts := strings.SplitAfter(file, "/")
		// Litter includes "..", so no key leads out of a folder. The folder that holds it stays: 1/.keep makes a version.
		if at := slices.IndexFunc(parts, func(part string) bool { return litter(strings.TrimSuffix(part, "/")) }); at >= 0 {
			file, object = strings.Join(parts[:at], ""), &blob.ListObject{}
		}
		if filepath.IsLocal(file) {
			objects[file] = object
		}
	}
}

func (b *bucket) names(ctx context.Context) ([]string, error) {
	objects, err := b.list(ctx, "")
	names := map[string]bool{}
	for key := range objects {
		if parts := strings.SplitN(key, "/", 3); len(parts) > 1 && marksModel(parts[1]) {
			names[parts[0]] = true
		}
	}
	return slices.Collect(maps.Keys(names)), err
}

func (b *bucket) survey(ctx context.Context, name string) (*survey, error) {
	objects, err := b.list(ctx, name+"/")
	s, isModel := &survey{stamps: map[string]uint64{}}, false
	for file, object := range objects {
		s.add(file, object.Size, fmt.Sprintf("%d %x", object.ModTime.UnixNano(), object.MD5))
		first, _, _ := strings.Cut(file, "/")
		isModel = isModel || marksModel(first)
	}
	if !isModel {
		return nil, err
	}
	return s, nil
}

func (b *bucket) fetch(ctx context.Context, name string, room func() (string, error)) (string, error) {
	objects, err := b.list(ctx, name+"/")
	if err != nil {
		return "", err
	}
	dir, err := room()
	if err != nil {
		return "", err
	}
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(8)
	for file, object := range objects {
		downloads.Go(func() error {
			return createIn(dir, file, func(w io.Writer) error { return b.Download(ctx, object.Key, w, nil) })
		})
	}
	return dir, downloads.Wait()
}

// createIn makes a file, or a folder if its name ends in a slash, and the folders above it.
func createIn(dir, file string, write func(io.Writer) error) error {
	folder, base := filepath.Split(file)
	if err := os.MkdirAll(filepath.Join(dir, folder), 0o700); err != nil || base == "" {
		return err
	}
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700) // it may be a program
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}
