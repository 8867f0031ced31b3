#include "neighbors/cpu_leaves.hpp"

#include "core/simd.hpp"

namespace motes::search {
namespace {

using simd::Mask;
using simd::Vec;

constexpr int lanes = simd::lanes<float>;
constexpr Mask vector_mask = (Mask{1} << lanes) - 1;

template <class T>
MOTES_SHARED Vec<float> load_local(const T* coordinates, T centre, T per_unit) {
  const auto local = [&](int at) { return (simd::load(coordinates + at) - centre) * per_unit; };
  if constexpr (std::is_same_v<T, float>) {
    return local(0);
  } else {
    return simd::to_floats(local(0), local(lanes / 2));
  }
}

template <class T>
void gather(const Sites<T>& shared_sites, SiteRuns runs, const Frame<T>& shared_frame,
            MaskWord* kept, Candidates& candidates) {
  // Copies, which the stores below cannot alias.
  const Sites<T> sites = shared_sites;
  const Frame<T> frame = shared_frame;
  const Candidates out = candidates;
  const auto max = [](Vec<float> a, Vec<float> b) { return simd::max(a, b); };

  int count = 0;
  for (int run = 0; run < runs.count; ++run) {
    const Range<int32_t> range = runs.runs[run];
    for (int32_t first = range.begin; first < range.end; first += word_bits) {
      Mask word = 0;
      for (int part = 0; part < word_bits && first + part < range.end; part += lanes) {
        const int32_t site = first + part;
        const auto along = [&](int axis) {
          return load_local(sites.coordinates[axis] + site, frame.centre[axis], frame.per_unit);
        };
        const Vec<float> x = along(0);
        const Vec<float> y = along(1);
        const Vec<float> z = along(2);
        const Vec<float> gap = frame.squared_gap(simd::abs(x), simd::abs(y), simd::abs(z), max);
        const Mask keep = simd::less_equal(gap, simd::broadcast(frame.squared_reach)) &
                          simd::first_lanes(range.end - site);
        simd::store_compressed(out.x + count, x, keep);
        simd::store_compressed(out.y + count, y, keep);
        simd::store_compressed(out.z + count, z, keep);
        simd::store_compressed(out.images + count, simd::load(sites.images + site), keep);
        count += simd::count(keep);
        word |= keep << part;
      }
      *kept++ = static_cast<MaskWord>(word);
    }
  }

  for (int i = 0; i < count; i += lanes) {
    simd::store(out.norm + i, square(simd::load(out.x + i)) + square(simd::load(out.y + i)) +
                                  square(simd::load(out.z + i)));
  }
  for (int i = count; i < count + word_bits; i += lanes) {
    for (float* column : {out.x, out.y, out.z}) simd::store(column + i, Vec<float>{});
    simd::store(out.norm + i, simd::broadcast(far_norm));
  }
  candidates.count = count;
}

MOTES_SHARED int32_t* select_word(const int32_t* from, Mask word, int32_t* to) {
  for (int part = 0; part < word_bits; part += lanes) {
    const Mask mask = word >> part & vector_mask;
    simd::store_compressed(to, simd::load(from + part), mask);
    to += simd::count(mask);
  }
  return to;
}

int32_t* regather(const int32_t* site_images, SiteRuns runs, const MaskWord* kept,
                  int32_t* images) {
  for (int run = 0; run < runs.count; ++run) {
    const Range<int32_t> range = runs.runs[run];
    for (int32_t first = range.begin; first < range.end; first += word_bits) {
      images = select_word(site_images + first, *kept++, images);
    }
  }
  return images;
}

void select(const int32_t* images, const MaskWord* hits, int words, int32_t* selected) {
  for (int64_t word = 0; word < words; ++word) {
    selected = select_word(images + word * word_bits, hits[word], selected);
  }
}

/// Several trials share each load.
template <int Together>
MOTES_SHARED void mark_hits(Candidates candidates, Trial* trials, int64_t words, MaskWord* hits) {
  const auto multiply_add = [](Vec<float> a, float b, Vec<float> c) {
    return simd::rough_fma(a, simd::broadcast(b), c);
  };
  Probe probes[Together];
  Vec<uint32_t> closest[Together];
  int counts[Together]{};
  for (int k = 0; k < Together; ++k) {
    probes[k] = trials[k].probe;
    closest[k] = ~Vec<uint32_t>{};
  }
  for (int64_t word = 0; word < words; ++word) {
    Mask marks[Together]{};
#pragma GCC unroll 4
    for (int part = 0; part < word_bits; part += lanes) {
      const int64_t at = word * word_bits + part;
      const Candidate<Vec<float>> some{simd::load(candidates.x + at), simd::load(candidates.y + at),
                                       simd::load(candidates.z + at),
                                       simd::load(candidates.norm + at)};
#pragma GCC unroll 4
      for (int k = 0; k < Together; ++k) {
        const Vec<float> excess = probes[k].excess(some, multiply_add);
        closest[k] = simd::min(simd::bits_as<uint32_t>(excess), closest[k]);
        marks[k] |= simd::sign_bits(excess) << part;
      }
    }
#pragma GCC unroll 4
    for (int k = 0; k < Together; ++k) {
      hits[k * words + word] = static_cast<MaskWord>(marks[k]);
      counts[k] += simd::count(marks[k]);
    }
  }
  for (int k = 0; k < Together; ++k) {
    trials[k].hits = counts[k];
    trials[k].closest_call = simd::reduce_min(closest[k]);
  }
}

/// Clears the marks of one word whose images are left out, and returns how many that was.
template <class IsLeftOut>
MOTES_SHARED int unmark(const int32_t* images, IsLeftOut is_left_out, MaskWord& marks) {
  Mask left_out = 0;
  for (int part = 0; part < word_bits; part += lanes) {
    left_out |= simd::sign_bits(is_left_out(simd::load(images + part))) << part;
  }
  left_out &= marks;
  marks ^= left_out;
  return simd::count(left_out);
}

void test(const Candidates& candidates, Trial* trials, int count, MaskWord* hits) {
  constexpr int together = simd::isa == Isa::avx512 ? 4 : 2;  // as many as the registers hold
  const int64_t words = ceil_div(candidates.count, word_bits);
  int done = 0;
  for (; done + together <= count; done += together) {
    mark_hits<together>(candidates, trials + done, words, hits + done * words);
  }
  for (; done < count; ++done) mark_hits<1>(candidates, trials + done, words, hits + done * words);

  // Queries follow each other among the candidates, so each looks for itself from the last one on.
  int64_t word = 0;
  for (Trial* trial = trials; trial < trials + count; ++trial, hits += words) {
    const Range<int32_t> left_out = trial->left_out;
    for (int64_t tries = 0; left_out.size() > 0 && tries < words; ++tries) {
      const int32_t* const images = candidates.images + word * word_bits;
      if (left_out.size() > 1) {
        trial->hits -=
            unmark(images, [=](Vec<int32_t> image) { return image < left_out.end; }, hits[word]);
      } else if (unmark(
                     images, [=](Vec<int32_t> image) { return image == left_out.begin; },
                     hits[word]) > 0) {
        --trial->hits;
        break;
      }
      word = word + 1 < words ? word + 1 : 0;
    }
  }
}

void sort_by_rank(const int32_t* from, int count, int32_t* to) {
  for (int first = 0; first < count; first += word_bits) {
    constexpr int parts = word_bits / lanes;
    Vec<int32_t> values[parts];
    Vec<int32_t> ranks[parts]{};
    for (int part = 0; part < parts; ++part) values[part] = simd::load(from + first + part * lanes);
    for (int other = 0; other < count; ++other) {
      for (int part = 0; part < parts; ++part) {
        ranks[part] =
            simd::count_where_less(ranks[part], simd::broadcast(from[other]), values[part]);
      }
    }
    int32_t places[word_bits];
    std::memcpy(places, ranks, sizeof places);
    for (int i = 0; i < std::min(word_bits, count - first); ++i) to[places[i]] = from[first + i];
  }
}

}  // namespace

template <class T>
template <Isa>
Leaves<T> Leaves<T>::build() {
  return {search::gather<T>, search::regather, search::test, search::select, search::sort_by_rank};
}

template Leaves<float> Leaves<float>::build<simd::isa>();
template Leaves<double> Leaves<double>::build<simd::isa>();

}  // namespace motes::search
