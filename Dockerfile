# Any Debian image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN python3 -m venv /opt/perfward
WORKDIR /src
COPY . .
RUN /opt/perfward/bin/pip install --no-cache-dir --disable-pip-version-check --constraint constraints.txt '.[ansible]' \
    && /opt/perfward/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
LABEL org.opencontainers.image.title="perfward" \
      org.opencontainers.image.description="A streaming performance anomaly detector for production services" \
      org.opencontainers.image.licenses="Apache-2.0"
# Ansible reaches hosts through ssh.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && /usr/sbin/useradd --uid 10001 --user-group --create-home --home-dir /var/lib/perfward perfward
COPY --from=build /opt/perfward /opt/perfward
ENV PATH=/opt/perfward/bin:$PATH \
    LANG=C.UTF-8 \
    PYTHONUNBUFFERED=1 \
    PERFWARD_WEB__LISTEN_ADDRESS=0.0.0.0:9464
USER 10001:10001
WORKDIR /var/lib/perfward
EXPOSE 9464
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python", "-c", "\
import http.client, os, sys; \
daemon = http.client.HTTPConnection('127.0.0.1', int(os.environ['PERFWARD_WEB__LISTEN_ADDRESS'].rpartition(':')[2])); \
daemon.request('GET', '/-/healthy'); \
sys.exit(daemon.getresponse().status != 200)"]
ENTRYPOINT ["perfward"]
CMD ["run", "--config", "/etc/perfward/perfward.yaml"]
