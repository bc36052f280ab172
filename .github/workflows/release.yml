# Builds and tests every package on each push. Publishes only for a tag.
name: Release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  # Each release of Rust adds lints, which would fail a commit that has not changed.
  RUSTUP_TOOLCHAIN: 1.95.0

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  suite:
    name: Tests and linters
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 20
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the namespaces that bubblewrap needs
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/run --all

  test:
    name: Test on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-2025, macos-15, macos-15-intel, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 22
          package-manager-cache: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install bubblewrap, and allow its namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup toolchain install ${{ env.RUSTUP_TOOLCHAIN }} --profile minimal
      - run: npm ci
      - run: npm test
      - run: npm run demo

  root:
    name: Pack the root package
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - name: Check that every version is the tag's
        if: github.ref_type == 'tag'
        run: node scripts/release/version.js --check --tag="$GITHUB_REF_NAME"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: npm run stage -- root
      # An artifact drops the mode bits of its files. Inside a tarball they are safe.
      - uses: actions/upload-artifact@v5
        with:
          name: root
          path: .cache/release/*.tgz
          include-hidden-files: true
          if-no-files-found: error

  build:
    name: Build ${{ matrix.platform }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64-gnu, target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { platform: linux-x64-musl, target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { platform: linux-arm64-gnu, target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { platform: linux-arm64-musl, target: aarch64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { platform: darwin-x64, target: x86_64-apple-darwin, runner: macos-15 }
          - { platform: darwin-arm64, target: aarch64-apple-darwin, runner: macos-15 }
          - { platform: win32-x64, target: x86_64-pc-windows-gnu, runner: ubuntu-24.04 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy --target "$TARGET"
      - run: npm run lint:platforms -- "$PLATFORM"
      - run: npm run stage -- "$PLATFORM"
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.platform }}
          path: .cache/release/*.tgz
          include-hidden-files: true
          if-no-files-found: error

  try:
    name: Try ${{ matrix.platform }}
    needs: [root, build]
    strategy:
      fail-fast: false
      matrix:
        # Debian 11 has glibc 2.31, close to the oldest that is supported. No image has Rust.
        include:
          - platform: linux-x64-gnu
            runner: ubuntu-24.04
            image: "python:3.11-slim-bullseye"
            node: "node:20-bullseye-slim"
          - platform: linux-arm64-gnu
            runner: ubuntu-24.04-arm
            image: "python:3.11-slim-bullseye"
            node: "node:20-bullseye-slim"
          - platform: linux-x64-musl
            runner: ubuntu-24.04
            image: "python:3.15-alpine"
            node: "node:22-alpine"
          - platform: linux-arm64-musl
            runner: ubuntu-24.04-arm
            image: "python:3.15-alpine"
            node: "node:22-alpine"
          - platform: darwin-x64
            runner: macos-15-intel
          - platform: darwin-arm64
            runner: macos-15
          - platform: win32-x64
            runner: windows-2025
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          pattern: "{root,${{ matrix.platform }}}"
          merge-multiple: true
          path: tarballs
      - name: Install and run in a container
        if: runner.os == 'Linux'
        env:
          PYTHON_IMAGE: ${{ matrix.image }}
          NODE_IMAGE: ${{ matrix.node }}
        run: |
          docker build --tag trial - <<DOCKERFILE
          FROM $PYTHON_IMAGE
          COPY --from=$NODE_IMAGE /usr/local /usr/local
          RUN if command -v apk; then apk add --no-cache libstdc++; fi && npm install --global bun@1.5.0
          DOCKERFILE
          docker run --rm --init --volume "$PWD:/checkout:ro" --workdir /checkout trial scripts/release/try-tarballs.sh tarballs
      - uses: actions/setup-node@v6
        if: runner.os != 'Linux'
        with:
          node-version: 22
          package-manager-cache: false
      - uses: actions/setup-python@v6
        if: runner.os != 'Linux'
        with:
          python-version: "3.15"
      - name: Install and run
        if: runner.os != 'Linux'
        shell: bash
        run: |
          npm install --global bun@1.5.0
          scripts/release/try-tarballs.sh tarballs

  publish:
    name: Publish
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: [suite, test, try]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: npm
    permissions:
      id-token: write
    steps:
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/download-artifact@v6
        with:
          path: tarballs
      # The root goes last, so that it never names a package that is not there. A second run skips what is done.
      - name: Publish the platform packages, then the root
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          if [[ -n $NPM_TOKEN ]]; then npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"; fi
          version=${GITHUB_REF_NAME#v}
          if [[ $version == *-* ]]; then channel=next; else channel=latest; fi
          for tarball in ./tarballs/{darwin,linux,win32}-*/*.tgz ./tarballs/root/*.tgz; do
            name=$(basename "$tarball" "-$version.tgz")
            if npm view "$name@$version" version 2>/dev/null | grep -q .; then continue; fi
            npm publish "$tarball" --access public --provenance --tag "$channel"
          done
