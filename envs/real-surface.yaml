# Imperfect hardware and imperfect channel knowledge. Both sections also work with preset: miso.
preset: d2d
surface:
  phase_bits: 2
  min_amplitude: 0.2 # the amplitude dips to this at the worst phase
  phase_noise_kappa: 50 # von Mises concentration: larger is cleaner
knowledge:
  error_db: -20 # power of the estimation error, relative to the link's mean gain
  ageing_correlation: 0.99 # between the fading when estimated and when used
