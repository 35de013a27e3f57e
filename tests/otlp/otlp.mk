# OpenTelemetry's own decoder, which checks what the agent sends. Debian packages no OTLP schema,
# and later versions of this package no longer hold the decoder for requests.
OTLP_DECODER := $(O)/otlp/node_modules/@opentelemetry/otlp-transformer/package.json

test-packages: $(OTLP_DECODER)

$(OTLP_DECODER):
	command -v npm >/dev/null || deploy/install-packages.sh tests/otlp/packages.txt
	echo 'Installing the OTLP decoder'
	mkdir -p $(O)/otlp
	npm install --prefix $(O)/otlp --no-save --ignore-scripts --no-audit --no-fund --loglevel=error \
		@opentelemetry/otlp-transformer@0.57.2 >/dev/null
