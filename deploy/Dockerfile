# From the project's root: docker build -f deploy/Dockerfile -t tfmetrics .
FROM python:3.11 AS build
COPY Makefile MANIFEST.in README.md pyproject.toml requirements.lock setup.py /source/
COPY tfmetrics /source/tfmetrics
RUN make --directory /source wheel

FROM python:3.11-slim
COPY requirements.lock /tmp/
COPY --from=build /source/dist /wheels
RUN pip install --no-cache-dir --constraint /tmp/requirements.lock /wheels/*.whl tensorflow-cpu \
    && useradd --create-home --uid 10606 tfmetrics
USER 10606
# A container's loopback cannot be reached from outside it.
ENV TFMETRICS_HOST=0.0.0.0
EXPOSE 10606
ENTRYPOINT ["tfmetrics"]
CMD ["demo"]
