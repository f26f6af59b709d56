name: release

on:
  push:
    tags: ["v*"]

# There is no concurrency group. GitHub keeps one pending run in a group and
# cancels it for a newer one, even with cancel-in-progress false. Releases need
# no queue: each writes only its own version, and no tag such as "latest".

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - run: make check-versions test test-dist

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - name: Install the cross compiler and the emulator
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross podman qemu-user-static
      - name: Publish the images and the chart
        run: make release REGISTRY="ghcr.io/${GITHUB_REPOSITORY,,}"
        env:
          RELEASE_TAG: ${{ github.ref_name }}
          REGISTRY_USER: ${{ github.actor }}
          REGISTRY_PASSWORD: ${{ github.token }}
          PODMAN: sudo podman
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            dist/sagent*
            dist/SHA256SUMS
          if-no-files-found: error

  # A job of its own, so that it can be run again when the registry already has the version.
  attach:
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {name: packages}
      - name: Attach the packages to a GitHub release
        run: |
          if [[ $TAG != *-* ]]; then
            gh release create "$TAG" --verify-tag --generate-notes ./*
          else
            gh release create "$TAG" --verify-tag --generate-notes --prerelease ./* || gh release upload "$TAG" --clobber ./*
          fi
        env:
          TAG: ${{ github.ref_name }}
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
