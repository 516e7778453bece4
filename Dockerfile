# The compiler runs on the builder's own platform and cross-compiles, so no emulator is needed.
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/zklease/zklease/internal/version.Version=$VERSION" \
    -o /out/ ./cmd/zklease ./cmd/zklease-operator

FROM scratch
LABEL org.opencontainers.image.title=zklease \
      org.opencontainers.image.description="Distributed locks for Kubernetes pods" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
COPY LICENSE /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["zklease"]
