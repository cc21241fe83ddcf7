# The preset d2d-online, written out. docs/online.md says what each setting does.
preset: d2d
num_cus: 5
num_pairs: 20
cu_min_rate: 2
knowledge:
  error_db: -20 # of each report
time:
  slots: 100
  slot_s: 0.005
  speed_m_per_s: 8.333333333333334 # 30 km/h
  fading_model: jakes
  movement: straight # or random-waypoint, or module:function
  report_delay_slots: 1
traffic:
  packets_per_slot: 0.25 # for each pair
  packet_size: 16 # bit/s/Hz times slots
  deadline_slots: 5
