---A compiled call that is spread over time.
local core = require "wick.core"
local errors = require "wick.errors"

---@class wick.Job
---@field private handle? userdata nil if the call has already been made
---@field private finish fun(outcome: any): ...
local Job = {}
Job.__index = Job

---@param handle? userdata
---@param finish fun(outcome: any): ... turns what the replay gives into the function's results
---@return wick.Job
function Job.new(handle, finish)
  return setmetatable({ handle = handle, finish = finish }, Job)
end

---Works for about `seconds`, and for at least one step. For a job on a thread, waits that long at most.
---@param seconds number
---@return boolean done
function Job:advance(seconds)
  if type(seconds) ~= "number" or seconds ~= seconds or seconds < 0 then
    errors.raise("ValueError", "Expected a time in seconds in call to advance", "job:advance(0.004) is 4 ms")
  end
  return not self.handle or core.advance_job(self.handle, seconds)
end

---Whether a job on a thread is done. It does not wait.
---@return boolean
function Job:poll()
  return self:advance(0)
end

---The function's results, after finishing what is left of the work.
---@return any ...
function Job:result()
  return self.finish(self.handle and core.job_results(self.handle))
end

---Stops the job. One that has begun to write to its arguments or to buffers is finished instead.
function Job:cancel()
  if self.handle then core.cancel_job(self.handle) end
end

return Job
