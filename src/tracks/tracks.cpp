#include "motes/tracks.hpp"

#include <cstring>

#include "core/check.hpp"
#include "core/counting_sort.hpp"
#include "core/prefetch.hpp"
#include "tracks/backends.hpp"

namespace motes {
namespace {

using namespace tracking;

/// A track is let through a cut that it misses by up to this many standard deviations. Real
/// errors have long tails.
constexpr float cut_tolerance = 6;
/// Energy loss, and errors in the field, make a track look softer than it began.
constexpr float pt_tolerance = 1.05F;

/// Cuts come last, so that unwanted tracks have kept their hits from forming fakes.
bool passes_cuts(const FittedTrack& track, const Setup& setup, float slope_max) {
  const auto is_within = [](const auto& estimate, int index, float limit) {
    return std::abs(estimate.mean[index]) <=
           limit + cut_tolerance * std::sqrt(estimate.covariance[index][index]);
  };
  return track.layers >= 3 && is_within(track.bend, 1, setup.d0_max) &&
         is_within(track.bend, 2, setup.k_max * pt_tolerance) &&
         is_within(track.rise, 0, setup.z0_max) && is_within(track.rise, 1, slope_max);
}

std::vector<const FittedTrack*> wanted_in_order(const Findings& findings, const Setup& setup,
                                                float slope_max) {
  std::vector<const FittedTrack*> wanted;
  std::vector<int32_t> first_rows;
  int32_t last = 0;
  for (const FittedTrack& track : findings.tracks) {
    if (!passes_cuts(track, setup, slope_max)) continue;
    wanted.push_back(&track);
    last = std::max(last, first_rows.emplace_back(track.rows[0]));
  }
  // Into about a bucket for each track, and then within the buckets.
  const auto count = static_cast<int32_t>(wanted.size());
  const int shift = std::max(bit_length(last) - bit_length(count), 0);
  std::vector<int32_t> ends((last >> shift) + 1);
  std::vector<const FittedTrack*> sorted(count);
  counting_sort(
      count, ends, [&](int32_t i) { return first_rows[i] >> shift; },
      [&](int32_t from, int32_t to) { sorted[to] = wanted[from]; });
  for (int32_t begin = 0; const int32_t end : ends) {
    if (end - begin > 1)
      std::ranges::sort(&sorted[begin], sorted.data() + end, {},
                        [](const FittedTrack* track) { return track->rows[0]; });
    begin = end;
  }
  return sorted;
}

void write_parameters(const FittedTrack& track, double field, int64_t index, Tracks& tracks) {
  const auto [phi, d0, k] = track.bend.mean;
  const auto [z0, t] = track.rise.mean;
  const double qopt_per_k = 1 / (curvature_per_qopt * field);
  const double cosh_eta = std::sqrt(1 + square<double>(t));
  tracks.qopt[index] = k * qopt_per_k;
  tracks.phi[index] = phi;
  tracks.eta[index] = std::copysign(std::log(std::abs(t) + cosh_eta), t);
  tracks.z0[index] = z0;
  tracks.d0[index] = d0;

  const auto& bend = track.bend.covariance;
  const auto& rise = track.rise.covariance;
  const double q = qopt_per_k;
  const double e = 1 / cosh_eta;
  const double covariance[5][5] = {{q * q * bend[2][2], q * bend[2][0], 0, 0, q * bend[2][1]},
                                   {q * bend[0][2], bend[0][0], 0, 0, bend[0][1]},
                                   {0, 0, e * e * rise[1][1], e * rise[1][0], 0},
                                   {0, 0, e * rise[0][1], rise[0][0], 0},
                                   {q * bend[1][2], bend[1][0], 0, 0, bend[1][1]}};
  std::memcpy(&tracks.covariance[25 * index], covariance, sizeof covariance);
  tracks.chi2[index] = track.chi2;
  tracks.ndf[index] = 2 * track.layers - 5;
  tracks.holes[index] = track.holes;
}

Tracks empty_tracks(const Call& call, int64_t count, int64_t hits) {
  const auto on_host = [&]<class T, int Rank>(Array<T, Rank>& array, Extents<Rank> extents) {
    array = call.result_on<T, Rank>(Device::cpu(), extents);
  };
  Tracks tracks;
  on_host(tracks.offsets, {count + 1});
  on_host(tracks.hits, {hits});
  for (auto* column :
       {&tracks.qopt, &tracks.phi, &tracks.eta, &tracks.z0, &tracks.d0, &tracks.chi2}) {
    on_host(*column, {count});
  }
  on_host(tracks.covariance, {count, 5, 5});
  on_host(tracks.ndf, {count});
  on_host(tracks.holes, {count});
  return tracks;
}

Tracks assemble(Call& call, const std::vector<Findings>& findings, const Setup& setup,
                const TrackOptions& options, std::span<const int64_t> offsets,
                Array<int64_t, 1> labels) {
  const int64_t events = std::ssize(findings);
  const auto slope_max = static_cast<float>(std::sinh(options.eta_max));
  std::vector<std::vector<const FittedTrack*>> wanted(events);
  call.parallel_for(events, [&](int64_t event, int) {
    wanted[event] = wanted_in_order(findings[event], setup, slope_max);
  });
  std::vector<int64_t> first_track{0};
  std::vector<int64_t> first_hit{0};
  for (const auto& of_event : wanted) {
    for (const FittedTrack* track : of_event)
      first_hit.push_back(first_hit.back() + track->hit_count);
    first_track.push_back(first_track.back() + std::ssize(of_event));
  }

  Tracks tracks = empty_tracks(call, first_track.back(), first_hit.back());
  tracks.labels = std::move(labels);
  std::ranges::copy(first_hit, tracks.offsets.begin());
  call.parallel_ranges(tracks.size(), 512, [&](Range<int64_t> some, int) {
    int64_t event = std::ranges::upper_bound(first_track, some.begin) - first_track.begin() - 1;
    for (int64_t index = some.begin; index < some.end; ++index) {
      while (first_track[event + 1] <= index) ++event;
      const FittedTrack& track = *wanted[event][index - first_track[event]];
      int64_t* hit = &tracks.hits[first_hit[index]];
      for (const int32_t row : std::span(track.rows, track.hit_count)) {
        prefetch(&tracks.labels[*hit++ = offsets[event] + row]);
      }
      write_parameters(track, options.field, index, tracks);
    }
    // Apart, so that these scattered stores find their lines in the cache and hold up no others.
    for (int64_t index = some.begin; index < some.end; ++index) {
      for (int64_t hit = first_hit[index]; hit < first_hit[index + 1]; ++hit) {
        tracks.labels[tracks.hits[hit]] = index;
      }
    }
  });
  if (options.offsets) {
    tracks.set_offsets = call.result_on<int64_t>(Device::cpu(), {events + 1});
    std::ranges::copy(first_track, tracks.set_offsets.begin());
  }
  for (const Findings& found : findings) tracks.stray_hits += found.stray_hits;
  return tracks;
}

template <class T>
std::vector<Findings> search(Call& call, const Setup& setup, View<const T, 2> hits,
                             std::span<const int64_t> offsets, View<int64_t, 1> labels) {
  const auto clear_labels = [&] {
    call.parallel_ranges(labels.size(), 1 << 18, [&](Range<int64_t> rows, int) {
      std::memset(&labels[rows.begin], 0xff, rows.size() * sizeof(int64_t));
    });
  };
  if constexpr (built_with_cuda) {
    if (call.on_gpu()) return find_on_gpu(call, setup, hits, offsets, clear_labels);
  }
  clear_labels();
  return find_on_cpu(call, setup, hits, offsets);
}

template <class T>
Tracks find(View<const T, 2> hits, const TrackOptions& options, const Context& context) {
  Call call(context, hits.device());
  const int64_t rows = hits.extent(0);
  require_hits(hits.extents(), options.layers);
  require_sound(options);
  std::vector<int64_t> offsets{0, rows};
  if (options.offsets) {
    checked_sets(call, "offsets", options.offsets, rows);
    const auto host = call.on_host(*options.offsets);
    offsets.assign(host.begin(), host.end());
  }
  const Detector learned = options.detector != nullptr
                               ? Detector{}
                               : Detector::from_hits(hits, options.layers, call.context_for_part());
  const Detector& detector = options.detector != nullptr ? *options.detector : learned;
  require_sound(detector);

  const Plan plan(detector, options);
  auto labels = call.result_on<int64_t>(Device::cpu(), {rows});
  const std::vector<Findings> findings = search(call, plan.setup(), hits, offsets, labels);
  if (std::ranges::any_of(findings, &Findings::has_non_finite))
    reject_non_finite(call, "hits", hits);
  Tracks tracks = assemble(call, findings, plan.setup(), options, offsets, std::move(labels));
  require(options.detector == nullptr || 2 * tracks.stray_hits <= rows || tracks.size() > 0,
          tracks.stray_hits, " of the ", rows,
          " hits lie in no layer of the detector; is it the right one, and are the hits in mm?");
  call.deliver(tracks.offsets, tracks.hits, tracks.labels, tracks.qopt, tracks.phi, tracks.eta,
               tracks.z0, tracks.d0, tracks.covariance, tracks.chi2, tracks.ndf, tracks.holes,
               tracks.set_offsets);
  return tracks;
}

}  // namespace

Tracks find_tracks(View<const float, 2> hits, const TrackOptions& options, const Context& context) {
  return find(hits, options, context);
}

Tracks find_tracks(View<const double, 2> hits, const TrackOptions& options,
                   const Context& context) {
  return find(hits, options, context);
}

}  // namespace motes
