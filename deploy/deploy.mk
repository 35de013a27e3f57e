# The container image, the chart's schema and the plain manifest.
IMAGE ?= localhost/cgmeter:$(VERSION)
IMAGE_ARCHIVE := $(O)/cgmeter-image.tar

.PHONY: image image-cadvisor chart-schema manifest

image: ## build an OCI image as build/cgmeter-image.tar; IMAGE=NAME:TAG names it
	deploy/install-packages.sh deploy/packages.txt deploy/image-packages.txt
	$(MAKE) -j$(shell nproc) all
	$(call say,IMAGE,$(IMAGE_ARCHIVE))
	deploy/build-image.sh $(IMAGE_ARCHIVE) '$(IMAGE)' $(O)/cgmeter

image-cadvisor: ## the same as build/cgmeter-cadvisor-image.tar, with the defaults of cAdvisor's image
	AS_CADVISOR=1 $(MAKE) image IMAGE_ARCHIVE=$(O)/cgmeter-cadvisor-image.tar \
		IMAGE='$(IMAGE)-cadvisor'

$(O)/generate-schema: $(O)/obj/deploy/schema/generate.o $(OBJECTS)
	$(call say,LINK,$@)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) $(LDLIBS)

$(O)/values.schema.json: $(O)/generate-schema deploy/schema/base.json
	$^ >$@

chart-schema: $(O)/values.schema.json ## write the chart's values.schema.json from the config's keys
	cp $< deploy/chart/values.schema.json

manifest: ## write deploy/cgmeter.yaml from the chart; needs helm
	mkdir -p $(O)
	deploy/render-manifest.sh >$(O)/cgmeter.yaml
	mv $(O)/cgmeter.yaml deploy/cgmeter.yaml
