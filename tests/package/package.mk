# The Debian packages and `make install`, away from the checkout. Nothing is installed in this root.
.PHONY: test-deb

test-deb: ## test the packages in a chroot and in guests, and an install from a clone; K=WORD
	deploy/install-packages.sh tests/vm/packages.txt tests/package/packages.txt
	$(MAKE) test-packages deb deb-arm64
	$(submake) workloads
	VERSION=$(VERSION) PYTHONPATH=tests/integration $(PYTEST) tests/package $(if $(K),-k '$(K)')
