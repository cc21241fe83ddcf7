# d2d-adhoc in time: users walk briskly, and channels are reported one slot late. Buffers are full.
preset: d2d-adhoc
time:
  slots: 100
  slot_s: 0.005
  speed_m_per_s: 3
  report_delay_slots: 1
