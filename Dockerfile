# docker build -t penstock .
ARG GO_IMAGE=golang:1.26
FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /image/usr/bin/penstock \
      -ldflags "-w -X github.com/penstock-broker/penstock/internal/cli.release=$VERSION" ./cmd/penstock \
 && install -D -m 0644 tools/dist/files/container.properties /image/etc/penstock/server.properties \
 && echo 'penstock:x:9092:9092::/var/lib/penstock:/sbin/nologin' >/image/etc/passwd \
 && echo 'penstock:x:9092:' >/image/etc/group \
 && install -d -m 0750 /state/penstock

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=9092:9092 /state/ /var/lib/
# By number, so that Kubernetes can tell that it is not root.
USER 9092:9092
WORKDIR /var/lib/penstock
VOLUME /var/lib/penstock
ENV PATH=/usr/bin PENSTOCK_CONFIG=/etc/penstock/server.properties
EXPOSE 9092 9192 9292
ENTRYPOINT ["penstock"]
CMD ["serve"]
