# A tag such as v0.3.0 publishes archives and an image for x86 and Arm, and the Helm chart.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Name the image
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH" >>"$GITHUB_ENV"
      - name: Build the image, and take the binary from the same build
        run: |
          docker build --build-arg PROFILE=dist --tag "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker build --build-arg PROFILE=dist --target binary --output "$RUNNER_TEMP/built" .
      - name: Pack the archive
        run: BINARY="$RUNNER_TEMP/built/ebbtide" scripts/archive
      - name: Try both
        working-directory: ${{ runner.temp }}
        run: |
          tar -xzf "$GITHUB_WORKSPACE"/dist/*.tar.gz --strip-components 1
          test "$(./ebbtide --version)" = "ebbtide ${GITHUB_REF_NAME#v}"
          sql="select count(*) from lineitem"
          ./ebbtide local --tpch 1 -c "$sql" | grep 6001215
          docker run --rm "$IMAGE" local --tpch 1 -c "$sql" | grep 6001215
      - name: Push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"
      - uses: actions/upload-artifact@v5
        with:
          name: archive-${{ matrix.arch }}
          path: dist/
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          pattern: archive-*
          merge-multiple: true
          path: dist/
      - name: Name the image
        run: |
          echo "REPOSITORY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
      - name: Join the two images under one tag
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$REPOSITORY:$VERSION" \
            "$REPOSITORY:$VERSION-amd64" "$REPOSITORY:$VERSION-arm64"
      - name: Pack the chart, with that image as its default
        run: |
          yq --inplace '.image.repository = strenv(REPOSITORY)' deploy/helm/ebbtide/values.yaml
          helm package deploy/helm/ebbtide --version "$VERSION" --app-version "$VERSION" --destination dist
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag \
            --notes "The image is \`$REPOSITORY:$VERSION\`. CHANGELOG.md says what changed."
