# Installing on a host, directly or as a Debian package.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:%/=%)),/etc,$(PREFIX)/etc)
UNITDIR ?= $(PREFIX)/lib/systemd/system
MAINTAINER ?= The cgmeter authors <cgmeter@packages.invalid>

.PHONY: install uninstall deb deb-arm64 dashboard

install uninstall: export DESTDIR := $(DESTDIR)
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export SYSCONFDIR := $(SYSCONFDIR)
install uninstall: export UNITDIR := $(UNITDIR)
install deb deb-arm64: export VERSION := $(VERSION)
deb deb-arm64: export MAINTAINER := $(MAINTAINER)

install: $(O)/cgmeter ## install the program, its service and manual; takes PREFIX and DESTDIR
	deploy/package/install.sh install $<

uninstall: ## remove what install put there, but for an edited configuration
	deploy/package/install.sh uninstall

deb: ## build a Debian package for this machine, under build/
	deploy/install-packages.sh deploy/packages.txt deploy/package/packages.txt
	$(MAKE) -j$(shell nproc) all
	$(call say,DEB,$(O)/cgmeter_$(VERSION)_$$(dpkg --print-architecture).deb)
	deploy/package/build-deb.sh $(O) "$$(dpkg --print-architecture)" $(O)/cgmeter

deb-arm64: ## cross-build the package for arm64
	deploy/install-packages.sh deploy/packages.txt deploy/package/packages.txt \
		deploy/package/cross-packages.txt
	$(MAKE) -j$(shell nproc) all
	$(MAKE) arm64
	$(call say,DEB,$(O)/cgmeter_$(VERSION)_arm64.deb)
	deploy/package/build-deb.sh $(O) arm64 $(O)/arm64/cgmeter $(O)/cgmeter

dashboard: ## write deploy/grafana/cgmeter.json from dashboard.py
	mkdir -p $(O)
	/usr/bin/python3 -B deploy/grafana/dashboard.py >$(O)/dashboard.json
	mv $(O)/dashboard.json deploy/grafana/cgmeter.json
