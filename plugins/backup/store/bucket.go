package store

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// bucket is a prefix in S3.
type bucket struct {
	client       *minio.Client
	name, prefix string
}

// ParseBucket splits s3://BUCKET/PREFIX/NAME. The prefix keeps its last slash.
func ParseBucket(address string) (bucket, prefix, name string, err error) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(address, "s3://"), "/")
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return "", "", "", fmt.Errorf("%s names no valid bucket; write it as s3://BUCKET/KEY", address)
	}
	split := strings.LastIndex(key, "/") + 1
	return bucket, key[:split], key[split:], nil
}

// ParseEndpoint reads the URL of a server.
func ParseEndpoint(endpoint string) (*url.URL, error) {
	server, err := url.Parse(endpoint)
	if err != nil || (server.Scheme != "http" && server.Scheme != "https") || server.Host == "" || server.User != nil || strings.Trim(server.Path, "/") != "" {
		return nil, errors.New("the S3 endpoint must be a server's URL and no more, as in https://s3.example:9000")
	}
	return server, nil
}

func openBucket(address string, options Options) (*bucket, string, error) {
	name, prefix, key, err := ParseBucket(address)
	if err != nil {
		return nil, "", err
	}
	profile := readProfile()
	server, err := ParseEndpoint(cmp.Or(options.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), profile.endpoint, "https://s3.amazonaws.com"))
	if err != nil {
		return nil, "", err
	}
	transport, err := newTransport(server.Scheme == "https")
	if err != nil {
		return nil, "", err
	}
	region := cmp.Or(options.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), profile.region)
	credentials, err := findCredentials(profile, region, transport)
	if err != nil {
		return nil, "", err
	}
	client, err := minio.New(server.Host, &minio.Options{
		Creds: credentials, Secure: server.Scheme == "https", Region: region, Transport: transport, MaxRetries: 5,
	})
	return &bucket{client, name, prefix}, key, err
}

func newTransport(secure bool) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(secure)
	path := os.Getenv("AWS_CA_BUNDLE")
	if err != nil || path == "" || !secure {
		return transport, err
	}
	bundle, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(bundle) {
		return nil, fmt.Errorf("AWS_CA_BUNDLE: %s holds no certificate in PEM", path)
	}
	transport.TLSClientConfig.RootCAs = roots
	return transport, nil
}

func (b *bucket) address(name string) string { return "s3://" + b.name + "/" + b.prefix + name }

// failure does not unwrap, so that a lost connection to S3 is never taken for one to the cluster.
type failure struct {
	message string
	is      error
}

func (f *failure) Error() string        { return f.message }
func (f *failure) Is(target error) bool { return target == f.is }

func (b *bucket) explain(ctx context.Context, verb, name string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	f := &failure{message: fmt.Sprintf("%s %s: %s", verb, b.address(name), strings.TrimSuffix(err.Error(), "."))}
	switch response := minio.ToErrorResponse(err); {
	case response.Code == "NoSuchBucket":
		f.message += "; create the bucket first"
	case response.StatusCode == http.StatusNotFound:
		f.is = fs.ErrNotExist
	case response.StatusCode == http.StatusForbidden:
		f.message, f.is = f.message+"; check the AWS credentials and the bucket's policy", fs.ErrPermission
	case response.StatusCode == 0:
		f.message += "; check the connection, and --s3-endpoint"
	}
	return f
}

func (b *bucket) list(ctx context.Context) ([]file, error) {
	var files []file
	for info := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix}) {
		if info.Err != nil {
			return nil, b.explain(ctx, "list", "", info.Err)
		}
		if name := strings.TrimPrefix(info.Key, b.prefix); name != "" && !strings.Contains(name, "/") {
			files = append(files, file{name, info.Size, info.LastModified})
		}
	}
	// The iterator ends without a word when the context does.
	return files, context.Cause(ctx)
}

func (b *bucket) stat(ctx context.Context, name string) (file, error) {
	info, err := b.client.StatObject(ctx, b.name, b.prefix+name, minio.StatObjectOptions{})
	return file{name, info.Size, info.LastModified}, b.explain(ctx, "look for", name, err)
}

func (b *bucket) open(ctx context.Context, name string) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	if err != nil {
		return nil, b.explain(ctx, "read", name, err)
	}
	return download{body, func(err error) error { return b.explain(ctx, "read", name, err) }}, nil
}

type download struct {
	io.ReadCloser
	explain func(error) error
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != io.EOF { //nolint:errorlint // the contract of io.Reader
		err = d.explain(err)
	}
	return n, err
}

// stage uses a local file: the name depends on how the backup ends, and an upload of known size can be retried.
func (b *bucket) stage() (*os.File, error) {
	staged, err := os.CreateTemp("", "grove-draft-")
	if err == nil {
		// Where an open file can be removed, not even a kill leaves it behind.
		_ = os.Remove(staged.Name())
	}
	return staged, err
}

func (b *bucket) publish(ctx context.Context, staged *os.File, name string, overwrite bool) error {
	if !overwrite {
		if _, err := b.stat(ctx, name); err == nil {
			return fs.ErrExist
		}
	}
	info, err := staged.Stat()
	if err != nil {
		return err
	}
	_, err = b.client.PutObject(ctx, b.name, b.prefix+name, io.NewSectionReader(staged, 0, info.Size()), info.Size(), minio.PutObjectOptions{
		// The server checks each part against its MD5. One at a time bounds the memory.
		SendContentMd5: true, NumThreads: 1, DisableContentSha256: true,
	})
	return b.explain(ctx, "upload", name, err)
}

func (b *bucket) remove(ctx context.Context, name string) error {
	return b.explain(ctx, "delete", name, b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}))
}
