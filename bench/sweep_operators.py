"""What the sweep calls: each operator once, as Python that also translates to Lua, and the inputs that it names.

Dimensions are given from the end, where the two libraries count alike. `f` stands for each name in turn.
"""

import torch

CALLS = {
    "f(x)": """
        relu sigmoid neg abs sign square reciprocal exp exp2 expm1 floor ceil trunc frac round frexp erf erfc lgamma
        sin cos tan atan sinh cosh tanh asinh sinc deg2rad rad2deg angle sgn isnan isinf isfinite isposinf isneginf
        signbit isreal nan_to_num logical_not bitwise_not clone i0 celu selu hardshrink
        F.hardtanh F.relu6 F.leaky_relu F.elu F.logsigmoid F.softplus F.hardsigmoid F.softsign F.gelu F.silu F.mish
        F.hardswish F.softshrink F.tanhshrink F.normalize
        special.i0e special.i1 special.i1e special.bessel_j0 special.bessel_j1 special.spherical_bessel_j0
        special.airy_ai special.erfcx special.ndtr special.log_ndtr
        sum mean nansum nanmean max min norm var std var_mean std_mean aminmax count_nonzero any all argmax argmin
        median nanmedian mode sort argsort msort unique unique_consecutive histc nonzero argwhere diff trapezoid
        cumulative_trapezoid trace tril triu diag diagonal flipud fliplr rot90 flatten ravel t cov corrcoef
        zeros_like ones_like empty_like rand_like randn_like F.dropout F.alpha_dropout F.gumbel_softmax
        linalg.vector_norm linalg.matrix_norm fft.fft fft.ifft fft.rfft fft.irfft fft.fft2 fft.rfft2 fft.fftshift
        fft.fftn fft.ifft2 fft.ifftn fft.rfftn fft.irfft2 fft.irfftn fft.hfft fft.hfft2 fft.hfftn fft.ihfft fft.ihfft2
        fft.ihfftn fft.ifftshift gradient histogram linalg.norm normal Tensor.half Tensor.int unbind svd_lowrank
        pca_lowrank nn.utils.get_total_norm zero_ Tensor.uniform_ Tensor.normal_ Tensor.exponential_ Tensor.cauchy_
        Tensor.log_normal_
    """,
    "f(p)": """
        sqrt rsqrt log log2 log10 log1p logit erfinv asin acos atanh digamma bernoulli poisson special.ndtri
        special.entr special.bessel_y0 special.bessel_y1 special.modified_bessel_k0 special.modified_bessel_k1
        special.scaled_modified_bessel_k0 special.scaled_modified_bessel_k1
    """,
    "f(above_one)": "acosh",
    "f(above_one, 2)": "mvlgamma",
    "f(waves)": "conj_physical",
    "f(x, training=True)": "rrelu",
    "f(x, 0.3)": "Tensor.geometric_",
    "f(x.shape, dtype=x.dtype, device=x.device)": "empty zeros ones rand randn",
    "f(x.shape, 3, dtype=x.dtype, device=x.device)": "full",
    "f(100, x.shape, dtype=x.dtype, device=x.device)": "randint",
    "f(x.size(-1), dtype=x.dtype, device=x.device)": "eye",
    "f(long.numel(), dtype=long.dtype, device=long.device)": """
        arange randperm fft.fftfreq fft.rfftfreq hann_window hamming_window blackman_window bartlett_window
        kaiser_window
    """,
    "f(-1, 1, long.numel(), dtype=long.dtype, device=long.device)": "linspace logspace",
    "f(mask.size(-2), mask.size(-1), device=mask.device)": "tril_indices triu_indices",
    "p if f(x, x.clone()) else q": "equal allclose",
    "f(x, y)": """
        add sub rsub mul copysign maximum minimum fmax fmin eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor
        logical_and logical_or logical_xor logaddexp logaddexp2 nextafter atan2 hypot heaviside isclose gcd lcm dist
        complex linalg.vecdot F.cosine_similarity F.pairwise_distance F.mse_loss F.l1_loss F.smooth_l1_loss
        F.huber_loss F.soft_margin_loss F.poisson_nll_loss F.hinge_embedding_loss Tensor.copy_
    """,
    "f(x, q)": """
        div true_divide ldexp floor_divide remainder fmod xlogy special.xlog1py bitwise_left_shift bitwise_right_shift
        F.binary_cross_entropy_with_logits F.multilabel_soft_margin_loss
    """,
    "f(p, q)": "pow float_power polar igamma igammac F.binary_cross_entropy",
    "f(above_one, q)": "special.zeta",
    "f(x, q, reduction='sum')": "F.kl_div",
    "f(x, y, q)": "addcmul addcdiv lerp F.triplet_margin_loss F.margin_ranking_loss F.gaussian_nll_loss",
    "f(x, 3)": """
        add mul div pow remainder gt clamp_min clamp_max full_like topk kthvalue special.chebyshev_polynomial_t
        special.hermite_polynomial_h special.laguerre_polynomial_l special.legendre_polynomial_p
        special.hermite_polynomial_he special.chebyshev_polynomial_u special.chebyshev_polynomial_v
        special.chebyshev_polynomial_w special.shifted_chebyshev_polynomial_t special.shifted_chebyshev_polynomial_u
        special.shifted_chebyshev_polynomial_v special.shifted_chebyshev_polynomial_w
        fill Tensor.fill_diagonal_ Tensor.random_ randint_like
    """,
    "f(x, -1, 1)": "clamp F.threshold",
    "f(1, p)": "polygamma",
    "f(x, -1)": """
        sum mean prod amax amin max min argmax argmin var std logsumexp any all count_nonzero median cumsum cumprod
        cummax cummin logcumsumexp softmax log_softmax F.softmin F.softmax F.log_softmax unsqueeze
    """,
    "f(x, -2)": "sum mean prod amax max argmax var logsumexp any cumsum softmax log_softmax sort",
    "f(x, 0.3, -1)": "quantile nanquantile",
    "f(x, 2, -1)": "norm repeat_interleave chunk split tensor_split",
    "f(x, 2, -1, 1)": "renorm",
    "f(x, -1, -2)": "transpose movedim swapaxes",
    "f(x, [-1, -2])": "permute",
    "f(x, -1, -2, 2)": "narrow narrow_copy",
    "f(x, -2, -1)": "select",
    "f(x, -1, 2, 2)": "Tensor.unfold",
    "f(x, row.shape)": "Tensor.sum_to_size",
    "f(x, row, -2, -1)": "select_scatter",
    "f(x, y, -1)": "slice_scatter",
    "f(x, y, x.shape, y.stride())": "as_strided_scatter",
    "f(x, [-1])": "flip reshape Tensor.view",
    "f(x, 3, -1)": "roll",
    "f(x, [2, 2])": "tile F.pad constant_pad_nd",
    "f(x, [2, 2], 'reflect')": "F.pad",
    "f([x, x])": "cat stack hstack dstack vstack column_stack nn.utils.parameters_to_vector",
    "f(mask, x, y)": "where",
    "f(x, mask)": "masked_select",
    "f(x, mask, 0)": "masked_fill",
    "f(x, mask, x)": "masked_scatter",
    "f(x, -1, index)": "gather",
    "f(x, index, -1)": "take_along_dim",
    "f(x, index)": "take",
    "row[index]": "take",
    "f(x, index, y, True)": "put",
    "f(index, x.shape)": "unravel_index",
    "f(p, size=p.numel())": "nonzero_static",
    "f(x, -2, rows, y, 'amax')": "index_reduce",
    "f(x, -1, shuffled, x)": "scatter scatter_add",
    "f(x, -1, index, x, 'amax')": "scatter_reduce",
    "f(x, -1, columns)": "index_select",
    "f(x, -2, rows)": "index_select",
    "x[rows]": "index_select",
    "f(x, -2, rows, x)": "index_add index_copy",
    "f(x, -2, rows, 0)": "index_fill",
    "f(x, [rows], x)": "index_put",
    "f(rows, x)": "F.embedding",
    "f(bags, x)": "F.embedding_bag",
    "f(a, labels)": "F.multilabel_margin_loss",
    "f(x, y, signs)": "F.cosine_embedding_loss",
    "f(spoken, transcripts, durations, lengths)": "F.ctc_loss",
    "f(x, classes)": "F.cross_entropy F.nll_loss F.multi_margin_loss",
    "f(classes)": "F.one_hot bincount",
    "f(p, 1)": "multinomial",
    "f(ascending, x)": "searchsorted",
    "f(x, ascending)": "bucketize isin",
    "f(x, row.shape, row, row)": "F.layer_norm",
    "f(x, row.shape, row)": "F.rms_norm",
    "f(x, row)": "mv F.prelu",
    "f(row, row)": "outer kron cartesian_prod",
    "f([row, row], indexing='ij')": "meshgrid",
    "f(row)": "diag_embed diagflat combinations",
    "f(row, N=8)": "vander linalg.vander",
    "f(long, long)": "dot vdot",
    "f(points, directions, dim=-1)": "cross linalg.cross",
    "f(points, [8, 8, 8])": "histogramdd",
    "f(long, 16, return_complex=True)": "stft",
    "f(spectra, 16)": "istft",
    "f(a, b)": "mm matmul inner F.linear cdist linalg.solve block_diag",
    "f(a, a, b)": "addmm",
    "f(a, b, 1)": "tensordot",
    "f([a, b, a])": "linalg.multi_dot",
    "f(a, b.diagonal(), b.diagonal())": "addr",
    "f(a.diagonal(), a, b.diagonal())": "addmv",
    "f(a, batch, batch)": "addbmm",
    "f(a, b, batch)": "F.bilinear",
    "f(a, b, a, b)": "rnn_tanh_cell rnn_relu_cell",
    "f(a, b, three_gates, three_gates)": "gru_cell",
    "f(a, [b, b], four_gates, four_gates)": "lstm_cell",
    "f(batch, state, [a, a], False, 1, 0, True, False, False)": "rnn_tanh rnn_relu",
    "f(batch, state, [three_gates, three_gates], False, 1, 0, True, False, False)": "gru",
    "f(batch, [state, state], [four_gates, four_gates], False, 1, 0, True, False, False)": "lstm",
    "f(batch, batch)": "bmm",
    "f(batch, batch, batch)": "baddbmm F.scaled_dot_product_attention",
    "f('bij,bkj->bik', batch, batch)": "einsum",
    "f(a, 3)": "matrix_power",
    "f(a)": """
        pdist linalg.det linalg.slogdet linalg.inv linalg.pinv linalg.lu_factor linalg.lu linalg.qr linalg.svd
        linalg.svdvals linalg.eigvals linalg.matrix_rank linalg.matrix_exp linalg.eig linalg.cond geqrf
    """,
    "f(definite)": "linalg.cholesky linalg.eigh linalg.eigvalsh logdet linalg.ldl_factor",
    "f(a, pivots)": "lu_unpack",
    "f(a, pivots, b)": "linalg.lu_solve linalg.ldl_solve",
    "f(a, b.diagonal())": "orgqr linalg.tensorsolve diagonal_scatter",
    "f(a, b.diagonal(), b)": "ormqr",
    "f(a, 1)": "linalg.tensorinv",
    "f(definite, b, upper=True)": "linalg.solve_triangular",
    "f(lower)": "cholesky_inverse",
    "f(b, lower)": "cholesky_solve",
    "f(definite, b)": "linalg.lstsq",
    "f(sequences, taps)": "F.conv1d F.conv_transpose1d",
    "f(images, filters)": "F.conv2d F.conv_transpose2d",
    "f(pictures, windows)": "F.conv2d",
    "f(pictures, windows, stride=2)": "F.conv2d",
    "f(tall, flat)": "mm",
    "f(volumes, cubes)": "F.conv3d F.conv_transpose3d",
    "f(sequences, 2)": "F.max_pool1d F.avg_pool1d F.adaptive_avg_pool1d F.adaptive_max_pool1d",
    "f(sequences, 2, 2)": "F.lp_pool1d",
    "f(images, 2, 2)": "F.lp_pool2d F.lp_pool3d F.fractional_max_pool2d",
    "f(volumes, 2, 2)": "F.fractional_max_pool3d",
    "f(sequences, places.flatten(-2), 1)": "F.max_unpool1d",
    "f(images, places, 1)": "F.max_unpool2d",
    "f(volumes, cells, 1)": "F.max_unpool3d",
    "f(sequences, outline.shape, 2)": "F.fold",
    "f(volumes, 2)": "F.pixel_unshuffle",
    "f(theta, [theta.size(-3), 1, x.size(-2), 64], False)": "F.affine_grid",
    "f(sequences)": "F.dropout1d",
    "f(images, training=True)": "F.dropout3d F.feature_alpha_dropout",
    "f(images, 2)": """
        F.max_pool2d F.avg_pool2d F.adaptive_avg_pool2d F.adaptive_max_pool2d F.pixel_shuffle F.channel_shuffle
        F.group_norm F.unfold F.local_response_norm F.avg_pool3d F.max_pool3d F.adaptive_avg_pool3d F.adaptive_max_pool3d
    """,
    "f(images)": "F.instance_norm F.dropout2d",
    "f(images, -3)": "F.glu",
    "f(images, None, None, None, None, True)": "F.batch_norm",
    "f(images, scale_factor=2)": "F.interpolate",
    "f(images, scale_factor=2, mode='bilinear')": "F.interpolate",
    "f(images, grid, align_corners=False)": "F.grid_sample",
}

# The operators that have no call above, as patterns of their names or of their families' titles.
UNTIMED = "|".join([
    r"^(core|quantized)\.",  # PyTorch does not have them
    r"^(Properties|Gradients|The runtime|Random generators)$",  # they compute nothing of their own
    r"^Subscripts$",  # timed as index_put, and as the subscripts above
    r"^(Views|Reshaping|Splitting|positive|resolve_conj|is_conj|atleast_.d|linalg.diagonal|empty_strided)$",
    r"^(Conversion and copying|Shorthands|convolution|pinverse|.*_ex|Tensor.(new_.*|where|repeat|polygamma))$",  # other spellings
    r"^conj$",  # PyTorch puts off the copy that conj_physical times
    r"^nn.utils.(clip_grad|vector_to)",  # they give their results to parameters
])
# Their first results are positions, which count from 1 in wick.
POSITIONS = """
    argmax argmin argsort nonzero argwhere searchsorted bucketize tril_indices triu_indices unravel_index nonzero_static
""".split()
# They give one list.
LISTS = "chunk split tensor_split unbind meshgrid gradient unravel_index".split()
LEFT_OUT = "|".join([
    r"^(bernoulli|poisson|normal).*backward",  # PyTorch gives them a gradient of zero, and wick none
    r"^F\..*int64|^rnn_.*int64|^lu_unpack.*(int64|bfloat16)",  # PyTorch takes dtypes here that wick refuses
    r"(matrix_exp|grid_sample|logcumsumexp).*bfloat16",  # PyTorch is far from its own float64
    r"^(sinc|rnn_relu).*bfloat16.*backward",  # likewise
    r"^nn.utils.get_total_norm.*bfloat16",  # wick gives float32
    r"^or[gm]qr.*large.*backward",  # PyTorch's gradient is far from its own finite differences
    r"^(cholesky_inverse|F.ctc_loss|as_strided_scatter).*backward",  # PyTorch's gradient fails its own gradcheck
])
# Only their shapes can be compared: they are random, or free in sign or order.
UNDETERMINED = """
    empty_like rand_like randn_like bernoulli poisson multinomial F.dropout F.dropout2d F.alpha_dropout F.gumbel_softmax
    linalg.svd linalg.eigvals linalg.eig svd_lowrank pca_lowrank empty rand randn randint randint_like randperm normal rrelu
    Tensor.uniform_ Tensor.normal_ Tensor.exponential_ Tensor.cauchy_ Tensor.log_normal_ Tensor.geometric_ Tensor.random_
    F.dropout1d F.dropout3d F.feature_alpha_dropout F.fractional_max_pool2d F.fractional_max_pool3d
""".split()
# The same in the coarse dtypes, where many elements are equal or lie on a bin's edge.
UPSET_BY_TIES = "sort argsort msort topk kthvalue median nanmedian mode quantile nanquantile histc histogram".split()


class Inputs:
    """Each method makes the input of its name, in float64, as int64 positions or as neither, on sizes that are drawn once."""

    def __init__(self, random, large):
        def size(small, big):
            return random.randint(*(big if large else small))

        self.m, self.n = size((3, 8), (500, 1400)), size((4, 12), (500, 1400))
        self.side, self.count = size((3, 8), (150, 400)), size((1, 3), (4, 12))
        self.channels, self.height = 4 * size((1, 2), (6, 16)), size((4, 8), (24, 56))
        self.few, self.some, self.window = size((1, 3), (1, 8)), size((1, 4), (2, 32)), size((1, 3), (2, 7))

    @staticmethod
    def normal(*shape):
        return torch.randn(shape, dtype=torch.float64)

    @staticmethod
    def permutations(channels):
        return channels.flatten(2).argsort(-1).view_as(channels)

    def x(self):
        return self.normal(self.m, self.n)

    def p(self):
        return torch.rand(self.m, self.n, dtype=torch.float64) * 0.85 + 0.1

    def a(self):
        return self.normal(self.side, self.side) / self.side**0.5 / 3 + torch.eye(self.side)

    y, q, b = x, p, a

    def above_one(self):
        return self.p() + 1.1

    def mask(self):
        return self.x() > 0

    def row(self):
        return self.normal(self.n)

    def ascending(self):
        return self.row().sort()[0]

    def long(self):
        return self.normal(self.m * self.n)

    def definite(self):
        a = self.a()
        return a @ a.T

    def lower(self):
        return self.a().tril()

    def batch(self):
        return self.normal(self.count, self.side, self.side)

    def sequences(self):
        return self.normal(self.count, self.channels, self.height**2)

    def taps(self):
        return self.normal(self.channels, self.channels, 3)

    def images(self):
        return self.normal(self.count, self.channels, self.height, self.height)

    def pictures(self):
        return self.normal(self.count, self.few, 2 * self.height, 2 * self.height)

    def windows(self):
        return self.normal(self.some, self.few, self.window, self.window)

    def tall(self):
        return self.normal(self.m * self.few, self.side)

    def flat(self):
        return self.normal(self.side, self.some)

    def filters(self):
        return self.normal(self.channels, self.channels, 3, 3)

    def grid(self):
        return self.normal(self.count, self.height, self.height, 2).tanh()

    def volumes(self):
        return self.normal(self.count, 8, self.channels // 2 + 2, self.height // 2 * 2, self.height // 2 * 2)

    def cubes(self):
        return self.normal(8, 8, 3, 3, 3)

    def outline(self):
        return self.normal(self.height + 1, self.height + 1)

    def theta(self):
        return self.normal(self.count, 2, 3)

    def points(self):
        return self.normal(self.m * self.n // 3, 3)

    directions = points

    def waves(self):
        return torch.complex(self.x(), self.y()).cfloat()

    def spectra(self):
        return torch.randn(9, self.m * self.n // 9 + 1, dtype=torch.complex64)

    def state(self):
        return self.a()[None]

    def three_gates(self):
        return self.a().repeat(3, 1)

    def four_gates(self):
        return self.a().repeat(4, 1)

    def spoken(self):
        return self.normal(self.side, self.count, self.channels).log_softmax(-1)

    def signs(self):
        return self.normal(self.m).sign()

    def durations(self):
        return torch.full((self.count,), self.side, dtype=torch.int32)

    def lengths(self):
        return self.durations() // 3

    def transcripts(self):
        return torch.randint(1, self.channels, (self.count, self.side // 3))

    def labels(self):
        return torch.randint(self.side, (self.side, self.side))

    def bags(self):
        return torch.randint(self.m, (self.m, 8))

    def pivots(self):
        return torch.arange(1, self.side + 1, dtype=torch.int32)

    def places(self):
        return self.permutations(self.images())

    def cells(self):
        return self.permutations(self.volumes())

    def index(self):
        return torch.randint(self.n, (self.m, self.n))

    def shuffled(self):
        return self.x().argsort(-1)

    def rows(self):
        return torch.randperm(self.m)

    def columns(self):
        return torch.randperm(self.n)

    def classes(self):
        return torch.randint(self.n, (self.m,))
