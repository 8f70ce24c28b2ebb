"""The oracle: Saber written out from the method's description, with a dense attention mask.

It shares no code with the pack or with the host's Wan. It reads only a checkpoint's tensors.
"""

import torch
import torch.nn.functional as F
from einops import rearrange

HEAD = 128


def model_input(z_t, z_zero, z_refs, pixel_masks):
    """`[36, T+K, h, w]`, and which of its tokens are valid."""
    frames = [torch.cat([z_t, torch.zeros_like(z_t[:4]), z_zero])]
    valid = [torch.ones(z_t[0].numel() // 4, dtype=torch.bool)]
    for z_ref, mask in zip(z_refs, pixel_masks, strict=True):
        cells = F.max_pool2d(mask[None].float(), 8)
        frames.append(torch.cat([z_ref, cells[None].repeat(4, 1, 1, 1), z_ref]))
        valid.append(F.max_pool2d(mask[None].float(), 16).flatten() > 0)
    return torch.cat(frames, dim=1), torch.cat(valid)


def rotations(frames, rows, columns):
    places = torch.cartesian_prod(torch.arange(frames), torch.arange(rows), torch.arange(columns)).double()
    widths = (HEAD - 4 * (HEAD // 6), 2 * (HEAD // 6), 2 * (HEAD // 6))
    angles = [places[:, [axis]] * 10000 ** (-torch.arange(0, n, 2).double() / n) for axis, n in enumerate(widths)]
    return torch.exp(1j * torch.cat(angles, dim=1))


def velocity(weights, x, valid, sigma, text, video_frames, sources=(), deaf_from=None, bias=0):
    """`sources` are further pictures with their ids. Tokens from `deaf_from` on get nothing from the text."""
    w = {name: value.double() for name, value in weights.items()}
    _, frames, height, width = x.shape
    turn = rotations(frames, height // 2, width // 2)
    for picture, number in sources:
        own = torch.exp(1j * number * 10000 ** (-torch.arange(0, HEAD, 2).double() / HEAD))
        turn = torch.cat([turn, own * rotations(1, picture.shape[2] // 2, picture.shape[3] // 2)])
    allowed = valid[:, None] & valid[None, :]

    def linear(name, value):
        return value @ w[f"{name}.weight"].flatten(1).T + w[f"{name}.bias"]

    def norm(value):
        return F.layer_norm(value, value.shape[-1:], eps=1e-6)

    def attend(name, queries, keys, mask=None):
        q, k = (
            F.rms_norm(linear(f"{name}.{part}", value), (HEAD,), w[f"{name}.norm_{part}.weight"], 1e-6)
            for part, value in (("q", queries), ("k", keys))
        )
        if mask is not None:
            q, k = (torch.view_as_real(torch.view_as_complex(v.view(len(v), -1, 2)) * turn).flatten(1) for v in (q, k))
        scores = q @ k.T / HEAD**0.5
        if mask is not None:
            scores = (scores + bias).masked_fill(~mask, -torch.inf)
        return linear(f"{name}.o", scores.softmax(-1).nan_to_num() @ linear(f"{name}.v", keys))

    def mlp(name, value, activation):
        return linear(f"{name}.2", activation(linear(f"{name}.0", value)))

    def gelu(value):
        return F.gelu(value, approximate="tanh")

    phases = 1000 * float(sigma) * 10000 ** (-torch.arange(128).double() / 128)
    time = mlp("time_embedding", torch.cat([phases.cos(), phases.sin()]), F.silu)
    text = mlp("text_embedding", text.double(), gelu)
    parts = [x, *(picture for picture, _ in sources)]
    patches = [rearrange(part.double(), "c f (h p) (w q) -> (f h w) (c p q)", p=2, q=2) for part in parts]
    h = linear("patch_embedding", torch.cat(patches))
    hears = (torch.arange(len(h)) < (deaf_from or len(h)))[:, None]
    for block in sorted({name[:8] for name in w if name.startswith("blocks.")}):
        m = w[f"{block}.modulation"][0] + linear("time_projection.1", F.silu(time)).view(6, -1)
        inner = norm(h) * (1 + m[1]) + m[0]
        h = h + m[2] * attend(f"{block}.self_attn", inner, inner, allowed)
        h = h + hears * attend(
            f"{block}.cross_attn", norm(h) * w[f"{block}.norm3.weight"] + w[f"{block}.norm3.bias"], text
        )
        h = h + m[5] * mlp(f"{block}.ffn", norm(h) * (1 + m[4]) + m[3], gelu)
    m = w["head.modulation"][0] + time
    out = linear("head.head", norm(h) * (1 + m[1]) + m[0])[: len(patches[0])]
    return rearrange(out, "(f h w) (p q c) -> c f (h p) (w q)", f=frames, h=height // 2, p=2, q=2)[:, :video_frames]


def sample(weights, noise, sigmas, z_zero, z_refs, masks, positive, negative, cfg, reference_cfg, masked=True):
    """Euler steps under the guidance formula, with all three passes always run."""

    def predict(z_t, sigma, text, count):
        x, valid = model_input(z_t, z_zero, z_refs[:count], masks[:count])
        return velocity(weights, x, valid | (not masked), sigma, text, z_t.shape[1])

    z = noise.double() * float(sigmas[0])
    for sigma, following in zip(sigmas[:-1].tolist(), sigmas[1:].tolist(), strict=True):
        none = predict(z, sigma, negative, 0)
        against, towards = (predict(z, sigma, text, len(z_refs)) for text in (negative, positive))
        z = z + (following - sigma) * (none + reference_cfg * (against - none) + cfg * (towards - against))
    return z.float()
