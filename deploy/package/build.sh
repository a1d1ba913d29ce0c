#!/usr/bin/env bash
# Usage: build.sh DIRECTORY ARCH...
# Builds a tarball, a .deb and a .rpm for each architecture, and SHA256SUMS. `make dist` runs it from the
# repository's root, with GO, NFPM, and KCTL, a kctl that runs on this machine. VERSION is optional.
set -euo pipefail
umask 022

# The tag, or the last tag with the commits since. Package managers sort that after the tag.
version_from_git() {
	local commit tag since dirty
	commit=$(git rev-parse --short HEAD 2>/dev/null) || { echo 0.0.0 && return; }
	tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null) || true
	since=$(git rev-list --count "${tag:+$tag..}HEAD")
	git diff --quiet HEAD || dirty=.dirty
	if [[ $since == 0 && -z ${dirty:-} ]]; then echo "$tag"; else echo "${tag:-0.0.0}+$since.g$commit${dirty:-}"; fi
}

VERSION=${VERSION:-$(version_from_git)}
export VERSION=${VERSION#v}
if [[ ! $VERSION =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?(\+[0-9A-Za-z.]+)?$ ]]; then
	echo "VERSION is \"$VERSION\": want a version such as 1.2.3 or 1.2.3-rc.1" >&2
	exit 1
fi
# One time for every file, so that a commit always gives the same bytes.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}

destination=$1
shift
recipe=$PWD/deploy/package
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out" "$work/scripts"
cp "$recipe"/{postinstall,preremove,postremove}.sh "$work/scripts"

# The tree is laid out to be unpacked over /usr/local.
lay_out() {
	local share=$1/share
	mkdir -p "$1/lib/systemd/system" "$share"/{kontiki,doc/kontiki,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
	CGO_ENABLED=0 GOOS=linux GOARCH=$ARCH "$GO" build -trimpath -o "$1/bin/" \
		-ldflags "-s -w -X github.com/kontiki-log/kontiki/internal/daemon.release=v$VERSION" ./cmd/...
	cp deploy/systemd/*.service "$1/lib/systemd/system"
	cp -R deploy/{config,prometheus,grafana} "$share/kontiki"
	cp -R docs/. "$share/doc/kontiki"
	"$KCTL" completion bash >"$share/bash-completion/completions/kctl"
	"$KCTL" completion zsh >"$share/zsh/site-functions/_kctl"
	"$KCTL" completion fish >"$share/fish/vendor_completions.d/kctl.fish"
	chmod -R u=rwX,go=rX "$1"
	find "$1" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
}

for ARCH; do
	export ARCH
	name=kontiki-$VERSION-linux-$ARCH
	lay_out "$work/$name"
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -cf - "$name" | gzip -n >"$work/out/$name.tar.gz"
	for format in deb rpm; do
		(cd "$work/$name" && "$NFPM" package --config "$recipe/nfpm.yaml" --packager $format --target "$work/out" >/dev/null)
	done
done

(cd "$work/out" && sha256sum kontiki* >SHA256SUMS)
mkdir -p "$destination"
rm -f "$destination"/kontiki[-_]*.{tar.gz,deb,rpm} # Those of another version, which SHA256SUMS would not cover.
cp "$work"/out/* "$destination"
cat "$destination/SHA256SUMS"
