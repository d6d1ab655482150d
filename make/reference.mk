# The reference pages and the editor's definitions, which are generated from the declarations and kept in the tree.
REFERENCE = $(abspath $(BUILD))/reference
GENERATED = definitions docs/reference
GENERATE = $(QUIET)rm -rf '$(REFERENCE)' && mkdir -p $(GENERATED:%='$(REFERENCE)/%') && cd '$(REFERENCE)' && \
  for script in $1; do $(call checkout,$(LUA)) $(LUA) "$(CURDIR)/make/reference/$$script.lua" || exit 1; done

.PHONY: reference check-reference lint-definitions

reference: all
	$(call GENERATE,pages definitions)
	$(QUIET)for folder in $(GENERATED); do rm -rf $$folder && cp -R '$(REFERENCE)'/$$folder $$folder; done

check-reference: ready
	$(call GENERATE,pages definitions examples)
	$(QUIET)for folder in $(GENERATED); do \
	  diff -rq $$folder '$(REFERENCE)'/$$folder || { echo "Run make reference"; exit 1; }; done

# Checks the demos against the definitions, as an editor with the rock installed would.
lint-definitions:
	$(QUIET)rm -rf '$(REFERENCE)-user' && mkdir -p '$(REFERENCE)-user' && cp examples/demo.lua examples/gpt2.lua '$(REFERENCE)-user'
	$(QUIET)echo '{"runtime.version": "LuaJIT", "workspace.library": ["$(CURDIR)/lua", "$(CURDIR)/definitions"]}' \
	  >'$(REFERENCE)-user/.luarc.json'
	lua-language-server --check '$(REFERENCE)-user' --checklevel Warning \
	  --logpath $(abspath $(BUILD))/luals --metapath $(abspath $(BUILD))/luals/meta
