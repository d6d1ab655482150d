---@meta
---What the C core defines, for editors and the type checker. This file is never loaded.

---@class wick.Dtype
---@field itemsize integer
---@field is_floating_point boolean
---@field is_complex boolean

---@class wick.Device
---@field type "cpu"|"meta"|"cuda"
---@field index? integer

---@class wick.MemoryFormat

---@alias wick.DtypeLike wick.Dtype|string
---@alias wick.DeviceLike wick.Device|string

---@class wick.TensorOptions
---@field dtype? wick.DtypeLike
---@field device? wick.DeviceLike
---@field requires_grad? boolean

---@alias wick.Operand wick.Tensor|number

---@class wick.Tensor
---@field shape integer[]
---@field dtype wick.Dtype
---@field device wick.Device
---@field ndim integer
---@field requires_grad boolean
---@field grad? wick.Tensor
---@field grad_fn? string the operator that made it
---@field is_cuda boolean
---@field is_meta boolean
---@field is_nested boolean
---@field T wick.Tensor
---@field [any] any its methods, and what indexing gives
---@operator add(wick.Operand): wick.Tensor
---@operator sub(wick.Operand): wick.Tensor
---@operator mul(wick.Operand): wick.Tensor
---@operator div(wick.Operand): wick.Tensor
---@operator mod(wick.Operand): wick.Tensor
---@operator pow(wick.Operand): wick.Tensor
---@operator unm: wick.Tensor
---@operator len: integer

---@class wick
---@field [string] any the operators and constants
