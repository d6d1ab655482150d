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
    """,
    "f(p)": """
        sqrt rsqrt log log2 log10 log1p logit erfinv asin acos atanh digamma bernoulli poisson special.ndtri
        special.entr special.bessel_y0 special.bessel_y1 special.modified_bessel_k0 special.modified_bessel_k1
        special.scaled_modified_bessel_k0 special.scaled_modified_bessel_k1
    """,
    "f(above_one)": "acosh",
    "f(x, y)": """
        add sub rsub mul copysign maximum minimum fmax fmin eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor
        logical_and logical_or logical_xor logaddexp logaddexp2 nextafter atan2 hypot heaviside isclose gcd lcm dist
        complex linalg.vecdot F.cosine_similarity F.pairwise_distance F.mse_loss F.l1_loss F.smooth_l1_loss
        F.huber_loss F.soft_margin_loss F.poisson_nll_loss F.hinge_embedding_loss
    """,
    "f(x, q)": """
        div floor_divide remainder fmod xlogy special.xlog1py bitwise_left_shift bitwise_right_shift
        F.binary_cross_entropy_with_logits F.multilabel_soft_margin_loss
    """,
    "f(p, q)": "pow float_power polar igamma igammac F.binary_cross_entropy",
    "f(above_one, q)": "special.zeta",
    "f(x, q, reduction='sum')": "F.kl_div",
    "f(x, y, q)": "addcmul addcdiv lerp F.triplet_margin_loss F.margin_ranking_loss F.gaussian_nll_loss",
    "f(x, 3)": """
        add mul div pow remainder gt clamp_min clamp_max full_like topk kthvalue special.chebyshev_polynomial_t
        special.hermite_polynomial_h special.laguerre_polynomial_l special.legendre_polynomial_p
    """,
    "f(x, -1, 1)": "clamp F.threshold",
    "f(1, p)": "polygamma",
    "f(x, -1)": """
        sum mean prod amax amin max min argmax argmin var std logsumexp any all count_nonzero median cumsum cumprod
        cummax cummin logcumsumexp softmax log_softmax F.softmin unsqueeze
    """,
    "f(x, -2)": "sum mean prod amax max argmax var logsumexp any cumsum softmax log_softmax sort",
    "f(x, 0.3, -1)": "quantile nanquantile",
    "f(x, 2, -1)": "norm repeat_interleave chunk split",
    "f(x, 2, -1, 1)": "renorm",
    "f(x, -1, -2)": "transpose movedim",
    "f(x, [-1])": "flip reshape",
    "f(x, 3, -1)": "roll",
    "f(x, [2, 2])": "tile F.pad",
    "f(x, [2, 2], 'reflect')": "F.pad",
    "f([x, x])": "cat stack hstack dstack block_diag",
    "f(mask, x, y)": "where",
    "f(x, mask)": "masked_select",
    "f(x, mask, 0)": "masked_fill",
    "f(x, mask, x)": "masked_scatter",
    "f(x, -1, index)": "gather",
    "f(x, index, -1)": "take_along_dim",
    "f(x, index)": "take",
    "f(x, -1, shuffled, x)": "scatter scatter_add",
    "f(x, -1, index, x, 'amax')": "scatter_reduce",
    "f(x, -1, columns)": "index_select",
    "f(x, -2, rows)": "index_select",
    "f(x, -2, rows, x)": "index_add index_copy",
    "f(x, -2, rows, 0)": "index_fill",
    "f(x, [rows], x)": "index_put",
    "f(rows, x)": "F.embedding",
    "f(x, classes)": "F.cross_entropy F.nll_loss F.multi_margin_loss",
    "f(classes)": "F.one_hot bincount",
    "f(p, 1)": "multinomial",
    "f(ascending, x)": "searchsorted",
    "f(x, ascending)": "bucketize isin",
    "f(x, row.shape, row, row)": "F.layer_norm",
    "f(x, row.shape, row)": "F.rms_norm",
    "f(x, row)": "mv F.prelu",
    "f(row, row)": "outer",
    "f(long, long)": "dot",
    "f(a, b)": "mm matmul inner F.linear cdist linalg.solve",
    "f(a, a, b)": "addmm",
    "f(batch, batch)": "bmm",
    "f(batch, batch, batch)": "baddbmm F.scaled_dot_product_attention",
    "f('bij,bkj->bik', batch, batch)": "einsum",
    "f(a, 3)": "matrix_power",
    "f(a)": """
        pdist linalg.det linalg.slogdet linalg.inv linalg.pinv linalg.lu_factor linalg.lu linalg.qr linalg.svd
        linalg.svdvals linalg.eigvals linalg.matrix_rank linalg.matrix_exp
    """,
    "f(definite)": "linalg.cholesky linalg.eigh linalg.eigvalsh logdet",
    "f(definite, b, upper=True)": "linalg.solve_triangular",
    "f(lower)": "cholesky_inverse",
    "f(b, lower)": "cholesky_solve",
    "f(definite, b)": "linalg.lstsq",
    "f(sequences, taps)": "F.conv1d F.conv_transpose1d",
    "f(images, filters)": "F.conv2d F.conv_transpose2d",
    "f(sequences, 2)": "F.max_pool1d F.avg_pool1d F.adaptive_avg_pool1d",
    "f(images, 2)": """
        F.max_pool2d F.avg_pool2d F.adaptive_avg_pool2d F.adaptive_max_pool2d F.pixel_shuffle F.channel_shuffle
        F.group_norm F.unfold F.local_response_norm F.avg_pool3d F.max_pool3d
    """,
    "f(images)": "F.instance_norm F.dropout2d",
    "f(images, -3)": "F.glu",
    "f(images, None, None, None, None, True)": "F.batch_norm",
    "f(images, scale_factor=2)": "F.interpolate",
    "f(images, scale_factor=2, mode='bilinear')": "F.interpolate",
    "f(images, grid, align_corners=False)": "F.grid_sample",
}

# Their first results are positions, which count from 1 in wick.
POSITIONS = "argmax argmin argsort nonzero argwhere searchsorted bucketize".split()
LEFT_OUT = "|".join([
    r"^(bernoulli|poisson).*backward",  # PyTorch gives them a gradient of zero, and wick none
    r"^F\..*int64",  # PyTorch takes integers in some layers
    r"(matrix_exp|grid_sample|logcumsumexp).*bfloat16",  # PyTorch is far from its own float64
    r"^cholesky_inverse.*backward",  # PyTorch's gradient fails its own gradcheck
])
# Only their shapes can be compared: they are random, or free in sign or order.
UNDETERMINED = """
    empty_like rand_like randn_like bernoulli poisson multinomial F.dropout F.dropout2d F.alpha_dropout F.gumbel_softmax
    linalg.svd linalg.eigvals
""".split()
# The same in the coarse dtypes, where many elements are equal or lie on a bin's edge.
UPSET_BY_TIES = "sort argsort msort topk kthvalue median nanmedian mode quantile nanquantile histc".split()


class Inputs:
    """Each method makes the input of its name, in float64 or as positions, on sizes that are drawn once."""

    def __init__(self, random, large):
        def size(small, big):
            return random.randint(*(big if large else small))

        self.m, self.n = size((3, 8), (500, 1400)), size((4, 12), (500, 1400))
        self.side, self.count = size((3, 8), (150, 400)), size((1, 3), (4, 12))
        self.channels, self.height = 4 * size((1, 2), (6, 16)), size((4, 8), (24, 56))

    @staticmethod
    def normal(*shape):
        return torch.randn(shape, dtype=torch.float64)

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

    def filters(self):
        return self.normal(self.channels, self.channels, 3, 3)

    def grid(self):
        return self.normal(self.count, self.height, self.height, 2).tanh()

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
