# Publishes a tag such as v1.2.3: the image and the chart to this repository's packages, and the rest as a release.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false, fetch-depth: 0} # The upgrade test builds the last release.
      - uses: actions/setup-go@v5
        with: {go-version: "1.26", check-latest: true}
      - name: Allow the user namespaces that the tests of pid 1 run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make lint test distcheck

  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version: "1.26", check-latest: true} # go.mod names the oldest Go, which lacks the security fixes.
      - uses: docker/setup-buildx-action@v3
      - name: Name the release
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          hack/tools.sh --bin >>"$GITHUB_PATH"
      - run: make dist
      - name: Push the image and the chart
        run: |
          docker login "${IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --platform linux/amd64,linux/arm64 --build-arg "VERSION=$VERSION" --tag "$IMAGE:$VERSION" --push .
          helm registry login "${IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/zklease-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
      - name: Publish the release
        run: |
          flags=(--verify-tag --generate-notes)
          if [[ $VERSION == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*
