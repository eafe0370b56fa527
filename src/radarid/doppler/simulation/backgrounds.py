"""What a radar hears with no target in its beam. Every kind draws its settings from a wide range.

Each kind is a function from a `Canvas` to complex signals (count, samples). A real receiver hears their real part.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

MAINS_HZ = (50.0, 60.0)
MOST_HARMONICS = 60
KNOTS = 12  # of the random curve that a spectrum follows


@dataclass
class Canvas:
    """The shape of the signals to make, and the source of their randomness."""

    count: int
    samples: int
    sample_rate: float
    rng: Generator

    def uniform(self, low: float, high: float, columns: int = 1) -> Tensor:
        """Random numbers (count, columns)."""
        return low + (high - low) * torch.rand(self.count, columns, generator=self.rng)

    def log_uniform(self, low: float, high: float, columns: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), columns).exp()

    def chance(self, share: float, columns: int = 1) -> Tensor:
        """Booleans (count, columns), of which about `share` are true."""
        return self.uniform(0, 1, columns) < share

    def white(self) -> Tensor:
        """White noise of unit power, which is its own spectrum too."""
        return torch.randn(self.count, self.samples, dtype=torch.complex64, generator=self.rng)

    def band_share(self) -> Tensor:
        """Each FFT bin's distance (samples,) from zero, as a share of the band."""
        return (2 * torch.fft.fftfreq(self.samples).abs()).clamp_min(2 / self.samples)

    def curve(self, knots: int, places: Tensor) -> Tensor:
        """Random lines through `knots` standard normal values, at `places` (samples,) from 0 to 1."""
        values = torch.randn(self.count, knots + 1, generator=self.rng)
        position = places * (knots - 1)
        before = position.long()
        return torch.lerp(values[:, before], values[:, before + 1], position - before)

    def swell(self, most: float) -> Tensor:
        """A gain that wanders over time, with a standard deviation of up to `most` nepers."""
        time = torch.linspace(0, 1, self.samples)
        slow, quick = self.curve(2, time), self.curve(5, time)
        return (self.uniform(0, most) * torch.lerp(slow, quick, self.uniform(0, 0.7))).exp()


def _unit_power(signals: Tensor) -> Tensor:
    return signals * (torch.view_as_real(signals).square().sum(-1).mean(-1, keepdim=True) + 1e-30).rsqrt()


def _over(signals: Tensor, floor: Tensor, canvas: Canvas, low_db: float, high_db: float) -> Tensor:
    """`signals`, from `low_db` to `high_db` over a `floor`."""
    return _unit_power(signals) + _unit_power(floor) * 10 ** (-canvas.uniform(low_db, high_db) / 20)


def _ripple(canvas: Canvas, most: float) -> Tensor:
    """Smooth random gains over the band, as a receiver or a surface might have."""
    places = canvas.band_share().log()
    places = 1 - (places / places.min()).sqrt()
    return (canvas.uniform(0, most) * canvas.curve(KNOTS, places)).exp()


def _sloped(canvas: Canvas, low: float, high: float) -> Tensor:
    """Noise whose power falls as the frequency to a power between `low` and `high`, from some corner on."""
    share = canvas.band_share() + canvas.log_uniform(1e-4, 0.1)
    return torch.fft.ifft(canvas.white() * (share.log() * canvas.uniform(-high / 2, -low / 2)).exp())


def _floor(canvas: Canvas) -> Tensor:
    """The noise beneath something else: white half of the time, and otherwise sloped."""
    return torch.where(canvas.chance(0.5), canvas.white(), _sloped(canvas, 0, 2))


def white_noise(canvas: Canvas) -> Tensor:
    """A receiver's own noise, which is nearly flat."""
    return torch.fft.ifft(torch.fft.fft(_sloped(canvas, -0.2, 0.3)) * _ripple(canvas, 0.1))


def coloured_noise(canvas: Canvas) -> Tensor:
    """Pink, brown, blue and uneven noise."""
    noise = torch.fft.ifft(torch.fft.fft(_sloped(canvas, -1, 3)) * _ripple(canvas, 1.0))
    return _over(noise * canvas.swell(0.3), canvas.white(), canvas, 0, 50)


def wind(canvas: Canvas) -> Tensor:
    """Foliage: noise near zero Doppler, which comes in gusts."""
    relative = canvas.band_share() / canvas.log_uniform(0.002, 0.2)
    gains = (1 + (relative.log() * canvas.uniform(2, 8)).exp()).rsqrt()
    return _over(torch.fft.ifft(canvas.white() * gains) * canvas.swell(1.0), canvas.white(), canvas, -5, 50)


def _hump(canvas: Canvas, narrowest: float, widest: float) -> Tensor:
    """Gains that are a bell somewhere in the band. Half lie on one side of zero, as what moves one way does."""
    side = torch.where(canvas.chance(0.5), 1, -1)
    share = torch.where(canvas.chance(0.5), canvas.band_share(), 2 * side * torch.fft.fftfreq(canvas.samples))
    distance = (share - 0.9 * canvas.uniform(0.1, 1).square()) / canvas.log_uniform(narrowest, widest)
    return (-distance.square() / 4).clamp_min(-20).exp()


def rain(canvas: Canvas) -> Tensor:
    """Many scatterers with a spread of speeds, as in rain or passing traffic."""
    drops = torch.fft.ifft(canvas.white() * _hump(canvas, 0.005, 0.3))
    return _over(drops * canvas.swell(0.7), _floor(canvas), canvas, -5, 40)


def _lines(canvas: Canvas, cycles: Tensor, amplitudes: Tensor) -> Tensor:
    """Steady tones of `cycles` per sample and `amplitudes`, both (count, lines). Each is put on its nearest bin."""
    bins = (cycles * canvas.samples).round().long() % canvas.samples
    lines = torch.polar(amplitudes * (cycles.abs() < 0.5), canvas.uniform(0, 2 * math.pi, cycles.shape[1]))
    return torch.fft.ifft(torch.zeros(canvas.count, canvas.samples, dtype=lines.dtype).scatter_add_(1, bins, lines))


def _as_received(signals: Tensor, canvas: Canvas) -> Tensor:
    """Half of `signals` made real, as interference that enters I and Q alike."""
    return torch.where(canvas.chance(0.5), signals, signals.real * torch.exp(1j * canvas.uniform(0, 2 * math.pi)))


def hum(canvas: Canvas) -> Tensor:
    """The mains, or its rectified ripple, with harmonics."""
    mains_hz = torch.where(canvas.chance(0.5), *MAINS_HZ) * canvas.uniform(0.997, 1.003)
    order = torch.arange(1.0, MOST_HARMONICS + 1)
    amplitudes = order ** -canvas.uniform(0, 2) * (canvas.uniform(0, 1.5) * canvas.uniform(-1, 1, len(order))).exp()
    amplitudes = amplitudes * (order <= canvas.log_uniform(2, 2 * MOST_HARMONICS))
    amplitudes = amplitudes * torch.where(canvas.chance(0.3) & (order % 2 == 0), canvas.uniform(0, 0.3), 1)
    cycles = mains_hz * torch.where(canvas.chance(0.2), 2, 1) * order / canvas.sample_rate
    return _over(_as_received(_lines(canvas, cycles, amplitudes), canvas), _floor(canvas), canvas, -10, 45)


def _few_lines(canvas: Canvas, most: int) -> Tensor:
    cycles = 0.5 * canvas.uniform(0.05, 1, most) ** 1.5 * torch.where(canvas.chance(0.5, most), 1, -1)
    amplitudes = canvas.log_uniform(0.1, 1, most) * (torch.arange(most) < canvas.log_uniform(0.5, most))
    return _lines(canvas, cycles, amplitudes)


def _drifting(signals: Tensor, canvas: Canvas, least: float, most: float) -> Tensor:
    """`signals`, with a frequency that wanders by between `least` and `most` cycles per sample."""
    cycles = canvas.log_uniform(least, most) * canvas.curve(4, torch.linspace(0, 1, canvas.samples))
    return signals * torch.polar(canvas.swell(0.3), (2 * math.pi * cycles).cumsum(1))


def tones(canvas: Canvas) -> Tensor:
    """A few spurs, which are nearly steady."""
    return _over(_drifting(_few_lines(canvas, 6), canvas, 1e-6, 1e-3), _floor(canvas), canvas, -10, 50)


def sweeps(canvas: Canvas) -> Tensor:
    """Another radar, or a vehicle that changes its speed."""
    return _over(_drifting(_few_lines(canvas, 2), canvas, 1e-3, 0.1), _floor(canvas), canvas, -10, 50)


def clicks(canvas: Canvas) -> Tensor:
    """Sparks, switches and drops on the radome, at random times. Some of them ring."""
    struck = canvas.uniform(0, 1, canvas.samples) < canvas.log_uniform(2, 400) / canvas.samples
    dull = (1 + (canvas.band_share() / canvas.log_uniform(0.01, 2)).square()).rsqrt()
    gains = torch.where(canvas.chance(0.3), _hump(canvas, 0.01, 0.3), dull)
    strikes = torch.fft.ifft(torch.fft.fft(canvas.white() * struck) * gains)
    return _over(strikes, _floor(canvas), canvas, -10, 30)


KINDS: dict[str, Callable[[Canvas], Tensor]] = {
    "white noise": white_noise,
    "coloured noise": coloured_noise,
    "wind": wind,
    "rain": rain,
    "hum": hum,
    "tones": tones,
    "sweeps": sweeps,
    "clicks": clicks,
}


def background(kind: str, count: int, samples: int, sample_rate: float, iq: bool, seed: int) -> Tensor:
    """`count` unrelated signals (count, samples) of one of KINDS, at about unit power."""
    made = samples + samples // 8  # so that no tone makes a whole number of cycles in what is kept
    signals = KINDS[kind](Canvas(count, made, sample_rate, Generator().manual_seed(seed)))[:, :samples]
    return _unit_power(signals) if iq else math.sqrt(2) * _unit_power(signals).real
