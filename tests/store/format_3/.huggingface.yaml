configs:
- config_name: default
  description: 'Fisheye images with labelled objects: shapes, converted to fisheye;
    seed 0, digest 12449a5d86d57006.'
  version: 2.0.0
  data_files:
  - split: train
    path:
    - data/train-0000-d621c53baf289dc8.parquet
  - split: val
    path:
    - data/val-0001-d621c53b6ddba8cc.parquet
dataset_info:
- config_name: default
  description: 'Fisheye images with labelled objects: shapes, converted to fisheye;
    seed 0, digest 12449a5d86d57006.'
  features:
  - name: image_id
    dtype: int64
  - name: name
    dtype: string
  - name: image
    dtype: image
  - name: width
    dtype: int32
  - name: height
    dtype: int32
  - name: sources
    sequence: string
  - name: group
    dtype: int64
  - name: objects
    struct:
    - name: bbox
      sequence:
        sequence: float32
        length: 4
    - name: category
      sequence:
        class_label:
          names:
            '0': red
            '1': green
    - name: area
      sequence: float32
    - name: polygon
      sequence:
        sequence: float32
        length: 8
    - name: segmentation
      sequence:
        sequence:
          sequence: float32
    - name: keypoints
      sequence:
        sequence: float32
        length: 6
    - name: radius
      sequence: float32
    - name: visible
      sequence: float32
    - name: source
      sequence: string
    - name: source_index
      sequence: int32
  - name: ignored
    struct:
    - name: bbox
      sequence:
        sequence: float32
        length: 4
    - name: category
      sequence:
        class_label:
          names:
            '0': red
            '1': green
    - name: area
      sequence: float32
    - name: polygon
      sequence:
        sequence: float32
        length: 8
    - name: segmentation
      sequence:
        sequence:
          sequence: float32
    - name: keypoints
      sequence:
        sequence: float32
        length: 6
    - name: radius
      sequence: float32
    - name: visible
      sequence: float32
    - name: source
      sequence: string
    - name: source_index
      sequence: int32
  splits:
  - name: train
    num_bytes: 21663
    num_examples: 1
  - name: val
    num_bytes: 22442
    num_examples: 1
