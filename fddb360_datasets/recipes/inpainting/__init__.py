"""Fill the gap beside a photo with patches of the photo. `filling` runs the stages in order."""
