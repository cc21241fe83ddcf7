% Writes this folder's .mat files, but for the v7.3 ones: octave-cli write.m
% Entry i of an array, counted from 1 in column-major order, is i - 2i j.
save_header_format_string('# Created by Octave 7.3.0');
ramp = @(varargin) reshape(1:prod([varargin{:}]), varargin{:}) * (1 - 2j);

% SimRIS's names and axes: N = 5, M = 3, K = 2, S = 4.
H = ramp(5, 3, 4); G = ramp(2, 5, 4); D = ramp(2, 3, 4);
note = 'indoor'; setup.frequency_ghz = 28; labels = {'a', 1}; mask = true(2); gone = [];
thin = sparse(eye(2)); counts = int16(real(H)); steps = 1:4;
for format = {'v6', 'v7', 'hdf5', 'text'}
  save(['-' format{1}], ['simris-' format{1} '.mat'], 'H', 'G', 'D', 'note', 'setup', ...
       'labels', 'mask', 'gone', 'thin', 'counts', 'steps');
end

% One antenna, in single precision: the last axis of bs_irs and bs_user is dropped.
bs_irs = single(ramp(4, 5, 1)); irs_user = single(ramp(4, 2, 5)); bs_user = single(ramp(4, 2, 1));
save('-v7', 'one-antenna-v7.mat', 'bs_irs', 'irs_user', 'bs_user');
