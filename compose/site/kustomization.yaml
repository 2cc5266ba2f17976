# Lets the Kubernetes manifests use this site too. The name has no hash, so an edit restarts no pod.
configMapGenerator:
  - name: framebus-site
    files: [site.yaml]
    options: {disableNameSuffixHash: true}
