.PHONY: chart-check e2e e2e-run

chart-check: install
	scripts/install-helm
	PATH="$$PATH:$(CURDIR)/.tools/helm/bin" $(BIN)/pytest k8s/test_chart.py --quiet

e2e:
	k8s/e2e-kind

# make e2e-run CONTEXT=name IMAGE=repository:tag [VALUES=file.yaml]
e2e-run: install servers
	$(if $(and $(filter command,$(origin CONTEXT)),$(filter command,$(origin IMAGE))),,\
		$(error Name the cluster and the image: make e2e-run CONTEXT=name IMAGE=repository:tag))
	E2E_CONTEXT='$(CONTEXT)' E2E_IMAGE='$(IMAGE)' E2E_VALUES='$(VALUES)' \
		$(BIN)/pytest tests/e2e -m e2e --timeout 1500 --exitfirst --verbose --durations 0
