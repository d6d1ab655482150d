# The long run of hostile calls, under the sanitizers. After a crash, the last line of the log is the call.
FUZZ_SEEDS ?= 1 2000

.PHONY: fuzz
fuzz:
	$(QUIET)$(MAKE) test-sanitize SPECS=spec/hostile
	$(QUIET)FUZZ_LOG=$(BUILD)/fuzz.log ASAN_OPTIONS=allocator_may_return_null=1 \
	  LUA_PATH='lua/?.lua;lua/?/init.lua;;' LUA_CPATH='$(BUILD)/sanitize/lua5.4/?.so' \
	  $(BUILD)/sanitize/lua spec/hostile/fuzz.lua $(FUZZ_SEEDS)
