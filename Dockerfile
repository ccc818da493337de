FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH VERSION=devel
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$VERSION" -o /txgate ./cmd/txgate \
    && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /txgate /usr/bin/txgate
COPY --from=build --chown=65532:65532 /data /data
COPY --from=build --chown=65532:65532 /data /tmp
COPY --chown=65532:65532 configs/container.yaml /data/txgate.yaml
USER 65532:65532
WORKDIR /data
VOLUME /data
EXPOSE 1883 8080
ENTRYPOINT ["/usr/bin/txgate"]
CMD ["serve", "--config", "txgate.yaml"]
