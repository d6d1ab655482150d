# The example hosts, run from an installed copy outside the checkout.
.PHONY: test-hosts test-cmake

# Installing Debian's Lua module for nginx would replace LuaJIT by OpenResty's fork, so these are only unpacked.
NGINX_PACKAGES = nginx libnginx-mod-http-ndk libnginx-mod-http-lua lua-resty-core lua-resty-lrucache libluajit2-5.1-2
NGINX_ROOT = $(abspath $(BUILD))/nginx

$(NGINX_ROOT)/usr/sbin/nginx:
	$(QUIET)sh make/unpack-packages '$(NGINX_ROOT)' $(NGINX_PACKAGES)

# The folder is readable by all, as nginx's workers run as nobody.
test-hosts:
	$(INSTALL_PACKAGES) love xvfb xauth libgl1-mesa-dri libglx-mesa0 neovim curl python3 libpcre3 libpcre2-8-0 libssl3
	$(QUIET)$(MAKE) LUA=luajit ready $(NGINX_ROOT)/usr/sbin/nginx
	$(QUIET)folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && chmod 755 "$$folder" && \
	  $(MAKE) LUA=luajit install PREFIX="$$folder" && spec/hosts/run "$$folder" '$(NGINX_ROOT)'

# Unoptimised, which builds soonest, but with the settings of a host that would break it.
test-cmake:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) cmake $(call lua_packages,luajit)
	$(QUIET)cmake -S examples/hosts/c -B $(BUILD)/cmake -DWICK_SOURCE='$(CURDIR)' -DCMAKE_BUILD_TYPE=Debug \
	  -DCMAKE_C_FLAGS_DEBUG='-O0 -ffast-math' -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON -DCMAKE_UNITY_BUILD=ON \
	  -DCMAKE_RULE_MESSAGES=OFF --log-level=WARNING
	$(QUIET)cmake --build $(BUILD)/cmake --parallel $(JOBS)
	$(QUIET)$(BUILD)/cmake/host | grep 'strong shot does 27.0'
