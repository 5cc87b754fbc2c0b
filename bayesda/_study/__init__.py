"""Questions about the samples: do groups differ, in which bins, and how do they lie?"""
