package config

import (
	"errors"
	"net/url"
	"path"
	"strings"
	"unicode"
)

const (
	storeURLForm = "s3://BUCKET/PREFIX with a bucket's name in lower case and a prefix of letters, digits and -_.=/, or file:///PATH"
	endpointForm = "http://HOST:PORT or https://HOST:PORT, with or without the port"

	bucketCharacters = "abcdefghijklmnopqrstuvwxyz0123456789-."
	prefixCharacters = bucketCharacters + "ABCDEFGHIJKLMNOPQRSTUVWXYZ_="
)

var errStoreLogin = errors.New("a URL is shown in logs, so it must hold no credentials; " +
	"give them as kontiki.remote.s3.access.key and kontiki.remote.s3.secret.key")

// RemoteLocation is what kontiki.remote.url names: a directory, or else a bucket.
type RemoteLocation struct {
	Dir    string // Absolute and clean.
	Bucket string
	Prefix string // Empty, or with a slash at its end.
}

// ParseRemoteURL reads a value of RemoteURL. It is taken as written, without percent-escapes.
// The error repeats nothing of it.
func ParseRemoteURL(text string) (RemoteLocation, error) {
	if dir, ok := cutScheme(text, "file:///"); ok && !strings.ContainsFunc(dir, unicode.IsControl) {
		return RemoteLocation{Dir: path.Clean("/" + dir)}, nil
	}
	if err := refuseLogin(text); err != nil {
		return RemoteLocation{}, err
	}
	rest, ok := cutScheme(text, "s3://")
	folders := strings.Split(strings.TrimSuffix(rest, "/"), "/")
	at := RemoteLocation{Bucket: folders[0]}
	ok = ok && isBucketName(at.Bucket)
	for _, folder := range folders[1:] {
		ok = ok && strings.Trim(folder, ".") != "" && strings.Trim(folder, prefixCharacters) == ""
	}
	if !ok {
		return RemoteLocation{}, errors.New("use " + storeURLForm)
	}
	if len(folders) > 1 {
		at.Prefix = strings.Join(folders[1:], "/") + "/"
	}
	return at, nil
}

// cutScheme takes a scheme in any letter case, as URLs do.
func cutScheme(text, scheme string) (rest string, found bool) {
	if len(text) < len(scheme) || !strings.EqualFold(text[:len(scheme)], scheme) {
		return text, false
	}
	return text[len(scheme):], true
}

func isBucketName(name string) bool {
	return len(name) >= 3 && len(name) <= 63 && strings.Trim(name, bucketCharacters) == "" && strings.Trim(name, "-.") == name
}

// ParseS3Endpoint reads the URL of an S3 server. The error repeats nothing of it.
func ParseS3Endpoint(text string) (*url.URL, error) {
	if err := refuseLogin(text); err != nil {
		return nil, err
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		!strings.EqualFold(strings.TrimSuffix(text, "/"), u.Scheme+"://"+u.Host) {
		return nil, errors.New("use " + endpointForm)
	}
	return u, nil
}

// refuseLogin looks past the first slash too, since a secret key may hold one.
func refuseLogin(text string) error {
	if _, isPath := cutScheme(text, "file:///"); !isPath && strings.Contains(text, "@") {
		return errStoreLogin
	}
	return nil
}

func storeURL() kind[string] { return unshownURL(storeURLForm, ParseRemoteURL) }

func s3Endpoint() kind[string] { return unshownURL(endpointForm, ParseS3Endpoint) }

// unshownURL never repeats a text that it refuses: credentials could be anywhere in it.
func unshownURL[T any](allowed string, parse func(string) (T, error)) kind[string] {
	k := anyText(allowed)
	k.fault = refuseLogin
	k.clean = func(text string) (string, bool) {
		_, err := parse(text)
		return text, text == "" || err == nil
	}
	return k
}
