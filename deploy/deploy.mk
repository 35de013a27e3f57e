# The container image and the plain manifest.
IMAGE ?= localhost/cgmeter:$(VERSION)
IMAGE_ARCHIVE := $(O)/cgmeter-image.tar

.PHONY: image manifest

image: ## build an OCI image as build/cgmeter-image.tar; IMAGE=NAME:TAG names it
	deploy/install-packages.sh deploy/packages.txt deploy/image-packages.txt
	$(MAKE) -j$(shell nproc) all
	$(call say,IMAGE,$(IMAGE_ARCHIVE))
	deploy/build-image.sh $(IMAGE_ARCHIVE) '$(IMAGE)' $(O)/cgmeter

manifest: ## write deploy/cgmeter.yaml from the chart; needs helm
	mkdir -p $(O)
	deploy/render-manifest.sh >$(O)/cgmeter.yaml
	mv $(O)/cgmeter.yaml deploy/cgmeter.yaml
