# The controller and the command line. To add a credential plug-in, build your own image FROM this one.
FROM docker.io/library/python:3.11-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
ENV UV_PROJECT_ENVIRONMENT=/opt/fleet-dispatcher UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --locked --no-dev --no-install-project
COPY . .
RUN uv sync --locked --no-dev --no-editable

FROM docker.io/library/python:3.11-slim
COPY --from=build /opt/fleet-dispatcher /opt/fleet-dispatcher
ENV PATH=/opt/fleet-dispatcher/bin:$PATH
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["dispatcher"]
CMD ["--help"]
