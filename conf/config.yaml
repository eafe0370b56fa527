defaults:
  - _self_
  - trainer: default
  - logger: none
  - callbacks: default
  - experiment: doppler
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

recogniser: doppler       # doppler or hrrp; the experiment sets it
out: null                 # the run's folder; runs/<experiment> by default. A multirun puts a folder in it for each run
checkpoint: null          # a fitted model. With train: add data.path to it
input: null               # a file or folder. For predict, - reads raw samples from a pipe
output: null              # a file. Without one, predict prints its rows
table: null               # which table predict prints in place of clips or frames: events or recordings
device: null              # for predict, evaluate and simulate; the GPU if there is one
batch_size: null          # clips or frames at a time

data:
  path: null              # class folders, a manifest, annotated SigMF, a file of labelled profiles, or meshes. Simulated data if unset
  test_path: null         # the same. Whole recordings are held out if unset
  background: null        # Doppler: a file or folder of the site with no target in it
  positive: null          # the class to detect: drone or UAV if there is one, else the last by name
  clip_ms: null           # 50 by default; longer if that holds under 16 samples, and shorter if a lone frame is
  max_hz: null            # the highest Doppler to keep; by default the band that all files share, or a clearly better part of it
  frame_deg: null         # the widest aspect span of a frame: 2.5, or the checkpoint's
  frame_profiles: null    # the most profiles in a frame: 256, or 1 for labelled rows with no aspects
  sample_rate: null       # in Hz, of files that don't state one. For pulses, their repetition frequency
  variable: null          # which array or column holds the signal: NAME or [I,Q]
  channel: null           # which channel, counted from 0: 1, or [2,3] for I and Q
  swap_iq: false
  dtype: null             # of raw samples: int8, uint8, int16, int32, float32, float64… With _be after it, big-endian
  raw_channels: 2         # interleaved in raw samples; 1 for a real signal
  pulses:
    kind: null            # fmcw (dechirped sweeps), chirp (echoes of a chirp) or range (compressed already)
    axis: null            # the one that counts pulses; by default one that is 4 times the other
    fast_time: null       # samples in each pulse, if the pulses follow each other in one series
    stacked: null         # range cells, if each column holds a run of pulses for each cell in turn
    chirp_samples: null   # the length of the chirp
    chirp_sweep: null     # its bandwidth over the fast-time rate; negative if it falls
    axes: null            # a cube's, in order, from fast, range, receiver, transmitter, pulse, frame and iq
    transmitters: null    # that take turns along the pulse axis. Each has the pulse rate over this number
    receivers: null       # in one series. Each has its whole pulse in turn, unless axes gives another order
    frame_rate: null      # in Hz, if there are gaps between frames and the file doesn't state it
    skip: null            # samples of padding before a series' first pulse; by default found from the samples
    config: null          # the .cfg file of a TI mmWave radar, for its captures by a DCA1000
    lanes: null           # 2 or 4, of such a capture; by default from the .cfg's platform, or the samples
  polarisation: null      # which field of a solver's file: HH, VV, theta, phi, or a column's name
  scale: null             # what real profiles hold: amplitude (the default), power or db
  range_step_m: null      # of profiles or pulses that don't state one
  velocity_mps: null      # away from the radar, to compensate in stepped-frequency samples
  pulse_interval_s: null  # the time between those steps

model:                    # for Doppler. What is null is chosen by cross-validation
  method: search          # or paper
  classifier: null        # pooled or sra
  centre: null            # for I/Q: notch the clutter and centre the body's Doppler. The paper's method only notches
  dwell_s: null           # the length of a dwell: about 1, unless another is clearly better
  window: null            # one window length, in samples
  windows: null           # pooled: several, such as [16,64]
  poolings: null          # pooled: some of [mean,spread,peak,phase,lines,envelope,power,slow]
  phase_weight: null
  components: null        # pooled: how many principal components' products to add, up to 64
  shrinkage: null         # pooled: added to the diagonal of the correlation matrix; under 1e-4 counts as that
  ignore_tilt: null       # pooled: allow for receivers of another frequency response
  dims: null              # sra: a size for each class, in order of name
  sample_clips: 20000     # the most clips on which settings and thresholds are chosen

match:                    # for range profiles
  method: search          # or paper
  metric: f2              # paper: f1 or f2
  energy: 0.85            # paper: its threshold η
  search_deg: 5.0         # the largest error in an aspect estimate

decision:                 # with train these are saved; with predict and evaluate they hold for that run
  miss_rate: null         # the share that may be missed: of the positive class's clips, or of known targets' frames
  false_alarm_rate: null  # Doppler: or to accept this share of the others
  false_alarms_per_hour: null  # Doppler: of events of the positive class. It needs data.background: 1 with half an hour of that
  max_cost: null          # range profiles: in radians, above which a frame with no clear lead is unknown
  unknown: null           # false: give a class even to what resembles none
  event_s: 0.5            # Doppler: the span of evidence behind events; a dwell at least

fit:
  afresh: false           # with checkpoint: keep its settings, but fit on data.path alone
  statistics_mb: 128.0    # larger statistics are left out of the checkpoint, which then can't be added to
  paper_splits: 20        # for the tables of ren2017; 0 skips them

export:                   # for Doppler
  decisions: null         # give probabilities and labels after the scores: on for ONNX, off for .pt2
  dwell: false            # take a whole dwell in place of a clip

radar:                    # to simulate for meshes
  carrier_hz: 3.1e9
  bandwidth_hz: 450.0e6
  bins: 324
  window: hamming         # hann, blackman or none; also tapers the fields in solvers' files
  polarisation: HH        # or VV; matters only to edge diffraction
  edge_diffraction: false

sweep:
  azimuth_deg: [0.0, 360.0, 0.25]     # start, stop, step
  elevation_deg: [0.0, -5.0, -10.0]   # negative when the radar is below the target

mesh:
  unit: m                 # cm, mm, in or ft
  nose: +x
  up: +z

flights:                  # simulated test frames, for meshes and the built-in aircraft
  frames: 12              # for each target
  profiles: 25            # in each frame
  snr_db: 20.0            # of each profile's peak
  aspect_error_deg: 5.0
  drift_bins: 4.0         # within a frame
  offset_bins: 20.0       # of a frame from the middle of the range window
  distortion: 0.01        # of the geometry
  seed: 0

hydra:                    # it writes nothing of its own but multirun.yaml, and leaves logging alone
  run:
    dir: .
  sweep:
    dir: ${or_else:${oc.select:out,null},multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}}
    subdir: ${hydra.job.num}
  output_subdir: null
