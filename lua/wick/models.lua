---Published architectures, each in one file that can be copied.
return require("wick.names").guard({ GPT2 = require "wick.models.gpt2" }, "wick.models")
