# Debian's SQLite has the WAL-reset bug, which can damage a database that several connections write to.
FROM python:3.11.14-slim-bookworm AS sqlite
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
ADD --checksum=sha256:0e9483900e92cd5de8fd48d16bf9200145a61f7fd5be542a5ac81d8a9516eb9c \
    https://sqlite.org/2026/sqlite-autoconf-3530400.tar.gz /sqlite.tar.gz
WORKDIR /source
RUN tar -xzf /sqlite.tar.gz --strip-components=1 \
    && gcc -O2 -shared -fPIC -DSQLITE_ENABLE_FTS5 -DSQLITE_ENABLE_MATH_FUNCTIONS -DHAVE_FDATASYNC \
        -Wl,-soname,libsqlite3.so.0 -o libsqlite3.so.0 sqlite3.c -lm

FROM python:3.11.14-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# The CPU build comes first, or PyPI's torch brings gigabytes of CUDA.
RUN python -m venv /opt/wellread \
    && /opt/wellread/bin/pip install --upgrade pip \
    && /opt/wellread/bin/pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY wellread wellread
RUN /opt/wellread/bin/pip install ".[all]"

FROM python:3.11.14-slim-bookworm
RUN apt-get update && apt-get install -y --no-install-recommends tesseract-ocr && rm -rf /var/lib/apt/lists/*
COPY --from=sqlite /source/libsqlite3.so.0 /opt/sqlite/
ENV LD_LIBRARY_PATH=/opt/sqlite
RUN python -c "import sqlite3; assert sqlite3.sqlite_version_info >= (3, 51, 3), sqlite3.sqlite_version"
# A new volume takes the owner of the folder that it covers.
RUN groupadd --gid 10001 wellread \
    && useradd --uid 10001 --gid 10001 --create-home --no-log-init wellread \
    && install -d -o wellread -g wellread /data /cache
COPY --from=build /opt/wellread /opt/wellread
# Hugging Face's downloads and the converted models both go under XDG_CACHE_HOME.
ENV PATH=/opt/wellread/bin:$PATH WELLREAD_HOME=/data XDG_CACHE_HOME=/cache
USER 10001:10001
WORKDIR /data
VOLUME ["/data", "/cache"]
EXPOSE 8000
# The first start downloads and converts the models. http.client, since urllib would follow HTTP_PROXY.
HEALTHCHECK --interval=30s --timeout=10s --start-period=10m \
    CMD ["python", "-I", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["wellread"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
